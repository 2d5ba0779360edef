#include "checks/download_values.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "checks/download_hashes.h"
#include "formats/safetensors/scan.h"
#include "formats/safetensors/weight_map.h"
#include "plan/draft.h"
#include "values/layer_scales.h"
#include "values/tied_head.h"
#include "values/value_findings.h"
#include "values/value_scan.h"

namespace checkpoint {
namespace {

TensorMap map_used_tensors(const Download& download) {
  const Catalog& catalog = download.catalog;
  TensorMap map(*download.fs, download.folder());
  for (const StoredTensor& tensor : catalog.tensors()) {
    const bool is_used = download.binding.is_used[tensor.number] || is_table_tensor(tensor.name) ||
                         (download.draft.is_whole() && is_draft_tensor(tensor.name));
    if (is_used && catalog.is_readable(tensor)) map.add(catalog, tensor);
  }
  return map;
}

HashResults check_hashes(const Download& download, const BlockObserver& observer,
                         const Context& context, Report& report) {
  std::set<std::string> names = sound_weight_files(download);
  for (const ListedFile& file : download.companions.small_files) names.insert(file.name);
  names.emplace(kWeightMapName);
  HashResults results;
  if (!attempt(report, [&] { results = hash_files(download, names, context, observer); })) {
    record_check(report, "hashes", /*passed=*/false);
    return {};
  }
  std::set<std::string> weights;
  for (const CatalogFile& file : download.catalog.files()) weights.insert(file.name);
  // Whoever asks whether a download is intact must not be told yes because of a file's time.
  record_hash_check(download, results, weights, SavedOver::kIsMismatch, report);
  return results;
}

void check_values(const Download& download, const TensorMap& map, ValueScan& scan,
                  const HashResults& results, const Context& context, Report& report) {
  std::vector<std::string> damaged;
  for (const auto& [name, is_met] : results) {
    if (!is_met && is_safetensors_name(name)) damaged.push_back(name);
  }
  const Fix refetch = download.hub.refetch_fix(damaged);
  const auto origin_of = [&](const ValueFault& /*fault*/, const std::string& file) -> ValueOrigin {
    const auto result = results.find(file);
    if (result == results.end() || result->second)
      return origin_in_download(result != results.end());
    return {ValueOrigin::Kind::kUnknown,
            "The download was damaged: it differs from the Hub's hash.", refetch};
  };
  scan.scan_remaining_files(context);
  std::vector<ValueFault> faults = scan.finish(context);
  const auto layers = scaled_layers_of_download(map, *download.schema, download.catalog);
  std::ranges::move(check_layer_scales(map, layers, report), std::back_inserter(faults));
  report_value_faults(report, map.folder(), map, faults, origin_of);
  // Damage to either matrix would make them differ too.
  if (damaged.empty() && scan.non_finite().empty()) check_source_head(download, context, report);
}

}  // namespace

std::vector<const StoredTensor*> stored_tied_pair(const Download& download) {
  const std::optional<TiedHead>& tie = download.schema->tied_head;
  if (!tie) return {};
  std::vector<const StoredTensor*> pair;
  for (const std::string& name : {tie->source_head, tie->source_embedding}) {
    const StoredTensor* tensor = find_source(*download.schema, download.catalog, name);
    if (tensor == nullptr || !download.catalog.is_readable(*tensor)) return {};
    pair.push_back(tensor);
  }
  return pair;
}

void check_source_head(const Download& download, const Context& context, Report& report) {
  TensorMap map(*download.fs, download.folder());
  for (const StoredTensor* tensor : stored_tied_pair(download)) map.add(download.catalog, *tensor);
  if (map.tensors().empty()) return;
  const std::string fix = download.advise_edit(fmt::format(
      "set {} to false in {}", download.schema->tie_flag.path(), download.config->root.file()));
  check_tied_head(map, map.tensors()[0].name, map.tensors()[1].name, fix, context, report);
}

HashResults check_download_content(const Download& download, const Context& context,
                                   Report& report) {
  const TensorMap map =
      download.schema ? map_used_tensors(download) : TensorMap(*download.fs, download.folder());
  ValueScan scan(map);
  HashResults results = check_hashes(download, scan.observer(), context, report);
  if (report.status() == Status::kInterrupted) return results;
  if (!download.schema) {
    skip_check(report, "values", "not checked: config.json does not tell which are used");
    return results;
  }
  const bool passed =
      attempt(report, [&] { check_values(download, map, scan, results, context, report); });

  const bool is_whole =
      download.binding.complete && std::ranges::all_of(download.tables, &Census::is_complete);
  if (passed && !is_whole) {
    skip_check(report, "values", "some tensors cannot be read");
  } else {
    record_check(report, "values", passed, passed ? counted(map.tensors().size(), "tensor") : "");
  }
  return results;
}

TiedHeadWatch::TiedHeadWatch(const Download& download) {
  for (const StoredTensor* tensor : stored_tied_pair(download)) {
    watched_.push_back({tensor});
    files_.insert(download.catalog.file_of(*tensor).name);
  }
}

void TiedHeadWatch::attach_to(StreamOptions& stream) {
  stream.observe = [this](FileId file, std::uint64_t offset, Bytes bytes) {
    for (auto& [tensor, digest, seen_bytes] : watched_) {
      const std::uint64_t from = std::max(offset, tensor->offset);
      const std::uint64_t to = std::min(offset + bytes.size(), tensor->offset + tensor->bytes);
      if (file != tensor->file || from >= to) continue;
      digest.add(bytes.subspan(from - offset, to - from));
      seen_bytes += to - from;
    }
  };
}

bool TiedHeadWatch::has_seen_equal_bytes() {
  const auto is_whole = [](const Watched& each) { return each.seen_bytes == each.tensor->bytes; };
  return !watched_.empty() && std::ranges::all_of(watched_, is_whole) &&
         watched_[0].tensor->dtype == watched_[1].tensor->dtype &&
         watched_[0].digest.take() == watched_[1].digest.take();
}

}  // namespace checkpoint
