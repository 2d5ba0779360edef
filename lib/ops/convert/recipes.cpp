#include "ops/convert/recipes.h"

#include <fmt/format.h>
#include <algorithm>

#include "inputs/serving_files.h"

namespace checkpoint {
namespace {

// `hashes` are by FileId. `arithmetic` names all that may change what a transform computes.
std::string recipe_of(const Content& content, const std::vector<std::string>& hashes,
                      const std::string& arithmetic) {
  std::string facts;
  for (const Extent& extent : content.extents) {
    facts += fmt::format("\n{} {}", extent.origin.index(), extent.bytes);
    if (const auto* copied = std::get_if<Copied>(&extent.origin)) {
      facts += fmt::format(" {} {}", hashes[copied->file], copied->offset);
    } else if (const auto* derived = std::get_if<Derived>(&extent.origin)) {
      facts += fmt::format(" {} {}", arithmetic, torch_name(derived->type));
      for (const OperandRange& operand : derived->operands)
        facts += fmt::format(" {} {} {}", hashes[operand.file], operand.offset, operand.bytes);
    } else if (const auto* literal = std::get_if<std::string>(&extent.origin)) {
      facts += *literal;
    }
  }
  return hex_digest_of(facts);
}

}  // namespace

void record_hash_results(const Download& download, const HashResults& results,
                         Conversion& conversion) {
  Provenance& provenance = conversion.index.provenance;
  const StaleFiles& stale = download.hub.stale;
  std::set<std::string> changed(stale.changed.begin(), stale.changed.end());
  changed.insert(stale.dropped.begin(), stale.dropped.end());
  provenance.source_hashes.clear();
  for (const FileId file : sources_of(conversion.planned_files)) {
    const SourceFile& source = conversion.plan.sources[file];
    const auto result = results.find(download.name_of(source));
    if (result != results.end() && result->second)
      provenance.source_hashes[result->first] = download.hash_of(source);
  }
  const std::set<std::string> served = files_for_serving(download);
  for (const auto& [name, is_met] : results) {
    if (!is_met && (is_safetensors_name(name) || served.contains(name))) changed.insert(name);
  }
  provenance.changed_sources.assign(changed.begin(), changed.end());

  std::vector<std::string> hashes;
  for (const CatalogFile& file : download.catalog.files()) {
    const auto met = provenance.source_hashes.find(file.name);
    hashes.push_back(met != provenance.source_hashes.end() ? met->second : "");
  }
  const auto is_met = [&](FileId file) { return !hashes[file].empty(); };
  provenance.recipes.clear();
  if (std::ranges::all_of(hashes, &std::string::empty)) return;

  const std::string arithmetic = fmt::format(
      "{} {} {}", provenance.converter, download.schema->family, download.schema->quantization());
  for (const OutputFile& file : conversion.planned_files) {
    for (std::size_t i = 0; i < file.fills.size(); ++i) {
      const Region& region = file.layout.regions[i];
      const auto& [content, skip] = file.fills[i];
      if (region.kind == RegionKind::kTensor && skip == 0 &&
          std::ranges::all_of(content->sources(), is_met))
        provenance.recipes[region.name] = recipe_of(*content, hashes, arithmetic);
    }
  }
}

}  // namespace checkpoint
