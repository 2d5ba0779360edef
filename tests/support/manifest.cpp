#include "support/manifest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json_writer.h"
#include "base/text.h"
#include "fixtures/description.h"
#include "support/edits.h"
#include "support/reports.h"

namespace checkpoint::test {
namespace {

std::string line_for(const std::string& name, std::string_view kind, const RawTensor& tensor) {
  return fmt::format("{} {} {} [{}] {}", name, kind, tensor.dtype, fmt::join(tensor.shape, ","),
                     sha256_of(tensor.data).substr(0, 16));
}

}  // namespace

Manifest manifest_of(const Path& folder) {
  Manifest manifest;
  const auto index = nlohmann::json::parse(read_bytes(folder / "freetoken_weight.json"));
  for (const char* field :
       {"quant_format", "layer_quant_formats", "expert_bank_num_layers", "counts"}) {
    manifest.insert(fmt::format("index.{} {}", field, index.at(field).dump()));
  }
  for (const auto& [name, tensor] : load_ftw(folder))
    manifest.insert(line_for(name, tensor.kind, tensor));
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".safetensors") continue;
    for (const auto& [name, tensor] : load_safetensors(entry)) {
      if (!contains(name, ".ngram_embedding.") && !contains(name, ".engram.embed.")) continue;
      if (!manifest.insert(line_for(name, "table", tensor)).second)
        manifest.insert(name + " twice");
    }
  }
  return manifest;
}

Manifest expected_manifest(const std::string& fixture) {
  const std::string text =
      read_bytes(fixtures::fixtures_folder() / "expected" / (fixture + ".manifest"));
  Manifest manifest;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty()) manifest.emplace(line);
  }
  return manifest;
}

std::string differences(const Manifest& expected, const Manifest& found) {
  std::vector<std::string> lines;
  for (const std::string& line : expected) {
    if (!found.contains(line)) lines.push_back("\nexpected " + line);
  }
  for (const std::string& line : found) {
    if (!expected.contains(line)) lines.push_back("\nfound " + line);
  }
  return abridged(lines, 10);
}

std::string differences_from_engine(const std::string& fixture, const Path& folder) {
  return differences(expected_manifest(fixture), manifest_of(folder));
}

std::vector<std::string> small_fixtures() {
  std::vector<std::string> names = fixtures::fixture_names();
  std::erase_if(names, [](const std::string& name) {
    return fixtures::describe_fixture(name).value("large", false);
  });
  return names;
}

std::vector<std::string> fixtures_with_manifest() {
  std::vector<std::string> names = small_fixtures();
  std::erase_if(names, [](const std::string& name) {
    return !fixtures::describe_fixture(name).value("engine_converts", true);
  });
  return names;
}

}  // namespace checkpoint::test
