#include "fuzz/seeds.h"

#include <stdexcept>

#include "base/json_writer.h"
#include "fixtures/description.h"
#include "inputs/bundle/recording.h"
#include "ops/convert/convert.h"
#include "ops/pack/pack.h"
#include "ops/verify/verify.h"
#include "support/memory_file_system.h"
#include "support/tiny_model.h"

namespace checkpoint::test {
namespace {

std::string tiny_file(const Path& path) { return MemoryFileSystem(tiny_disk()).get(path); }

std::string with_header(const std::string& header, std::size_t data_bytes) {
  std::string file(sizeof(std::uint64_t), '\0');
  store<std::uint64_t>(std::as_writable_bytes(std::span(file)), 0, header.size());
  return file + header + std::string(data_bytes, 'x');
}

}  // namespace

const MemoryDisk& tiny_disk() {
  static const MemoryDisk kDisk = [] {
    MemoryFileSystem fs;
    fs.put_folder("/source", tiny_source());
    const ConvertOptions options{.source = "/source", .output = "/ftw", .shard_bytes = 1 << 16};
    if (!convert(fs, options, {{}, {.block_bytes = 1 << 15}}).report.ok()) {
      throw std::runtime_error("the tiny model does not convert");
    }
    return fs.settled();
  }();
  return kDisk;
}

std::vector<std::string> safetensors_seeds() {
  return {tiny_file("/source/layer-00000-experts-0000-0127.safetensors"),
          with_header(R"({"__metadata__":{"format":"pt"},)"
                      R"("a":{"dtype":"F4","shape":[2,3],"data_offsets":[0,3]},)"
                      R"("\u00e9":{"dtype":"I64","shape":[],"data_offsets":[3,11]},)"
                      R"("c":{"dtype":"BOOL","shape":[0],"data_offsets":[11,11]}}  )",
                      11)};
}

std::vector<std::string> weight_map_seeds() {
  const std::string index = tiny_file("/source/model.safetensors.index.json");
  return {index, "\xEF\xBB\xBF{\"loss\": NaN, " + index.substr(1)};
}

std::vector<std::string> ftw_index_seeds() { return {tiny_file("/ftw/freetoken_weight.json")}; }

std::vector<std::string> config_seeds() {
  std::vector<std::string> seeds = {tiny_file("/source/config.json")};
  for (const std::string& name : fixtures::fixture_names()) {
    if (name.starts_with("flash") || name.ends_with("large")) continue;
    const fixtures::Description description = fixtures::describe_fixture(name);
    std::string& seed = seeds.emplace_back(description.at("config").dump());
    const fixtures::Description sidecars = description.value("sidecars", JsonOut::object());
    for (const auto& sidecar : sidecars.items()) {
      seed += '\0' + sidecar.key() + '\0' + sidecar.value().dump();
    }
  }
  return seeds;
}

std::vector<std::string> checksums_seeds() { return {tiny_file("/ftw/freetoken_checksums.json")}; }

std::vector<std::string> journal_seeds() {
  MemoryFileSystem fs(tiny_disk());
  std::atomic<bool> stop = false;
  // Stop the run right after planning, so that it leaves a journal with only the header line.
  const ConvertOptions options{.source = "/source",
                               .output = "/out",
                               .on_plan = [&](const auto&, const auto&) { stop = true; }};
  convert(fs, options, Controls{.stop = &stop});
  const std::string sealed = fs.get("/out/freetoken_resume.log");
  return {sealed.substr(sealed.find('{')) +
          R"({"file":2,"block":0,"xxh128":["000102030405060708090a0b0c0d0e0f"]})" + "\n" +
          R"({"source":1,"offset":0,"bytes":64,"sha256_state":[1,2,3,4,5,6,7,8],"xxh128":[]})" +
          "\n"};
}

std::vector<std::string> gguf_seeds() {
  MemoryFileSystem fs(tiny_disk());
  pack_table(fs, {.source = "/source", .output = "/table.gguf"});
  std::vector<std::string> seeds = {fs.get("/table.gguf")};
  for (const char* name : {"IQ4_NL.gguf", "Q4_0.gguf", "Q5_1.gguf", "Q8_0.gguf"}) {
    seeds.push_back(read_bytes(fixtures::fixtures_folder() / "expected/rows" / name));
  }
  return seeds;
}

// The seeds are uncompressed. Otherwise nearly every mutation would just fail zstd's checksum.
std::vector<std::string> bundle_seeds() {
  std::vector<std::string> seeds;
  MemoryFileSystem fs(tiny_disk());
  pack_table(fs, {.source = "/source", .output = "/table.gguf"});
  for (const char* path :
       {"/source", "/ftw", "/table.gguf", "/ftw/model-plefp8-00001.safetensors"}) {
    const auto recording = std::make_shared<Recording>(Recording{path});
    const std::shared_ptr<ReadOnlyFileSystem> recorder = play_back(recording, &fs);
    verify_quickly(open_input(classify_resolved(*recorder, path)));
    seeds.push_back(serialize_recording(*recording));
  }
  return seeds;
}

std::vector<std::string> hub_tree_seeds() {
  return {R"([{"type": "directory", "path": "a"}, {"type": "file", "path": "a/b.json", "size": 9,)"
          R"( "oid": "0123456789012345678901234567890123456789"},)"
          R"( {"type": "file", "path": "a.safetensors", "size": 9, "lfs": {"oid": "**"}}])"};
}

std::vector<std::string> tokenizer_seeds() {
  std::vector<std::string> seeds = {tiny_file("/source/tokenizer.json")};
  const Path folder = fixtures::fixtures_folder() / "expected/tokenizers";
  for (const std::string& name : real_file_system().list(folder)) {
    seeds.push_back(read_bytes(folder / name / "tokenizer.json"));
  }
  return seeds;
}

}  // namespace checkpoint::test
