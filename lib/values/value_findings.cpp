#include "values/value_findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"

namespace checkpoint {
namespace {

// A file of zeros can hold a hundred thousand tensors.
constexpr std::size_t kMaxListedFaults = 1000;

struct FaultGroup {
  ValueFault::Kind kind = ValueFault::Kind::kNotFinite;
  ValueOrigin origin;
  std::size_t count = 0;
  std::set<const MappedTensor*> tensors;
  std::set<std::string> files;
  std::vector<std::string> lines;
  std::vector<Place> places;
};

void add_group(Report& report, const Path& folder, FaultGroup group) {
  const std::string subject = fmt::format("{} under {} {}", counted(group.tensors.size(), "tensor"),
                                          folder, group.tensors.size() == 1 ? "has" : "have");
  Wording wording{.details = {group.origin.explanation},
                  .files = {group.files.begin(), group.files.end()},
                  .fix = group.origin.fix,
                  .places = std::move(group.places)};
  std::ranges::move(group.lines, std::back_inserter(wording.details));
  if (group.count > kMaxListedFaults)
    wording.details.push_back("and " + counted(group.count - kMaxListedFaults, "more place"));
  const Severity of_zeros =
      group.origin.kind == ValueOrigin::Kind::kMeant ? Severity::kWarning : Severity::kError;
  switch (group.kind) {
    case ValueFault::Kind::kNotFinite:
      wording.message = subject + " values that are not finite";
      add(report, code::kValuesNotFinite, std::move(wording));
      break;
    case ValueFault::Kind::kZeros:
      wording.message = subject + " zeros in place of weights";
      add(report, code::kValuesZeros, std::move(wording)).severity = of_zeros;
      break;
    case ValueFault::Kind::kBadInputScale:
      wording.message = subject + " a scale for the activations that is not above zero";
      wording.details.emplace_back(
          "FreeToken divides by it, unless it is served with --quant-backend linear=triton.");
      add(report, code::kValuesZeros, std::move(wording)).severity = of_zeros;
      break;
    case ValueFault::Kind::kZeroRows:
      wording.message = subject + " many whole rows of zeros, which may be padding or damage";
      add(report, code::kValuesZeroRows, std::move(wording));
      break;
  }
}

}  // namespace

ValueOrigin origin_in_download(bool is_published) {
  const std::string fix = "use another save or release of the model, or accept this with --allow";
  if (is_published) {
    return {ValueOrigin::Kind::kMeant,
            "The file matches the Hub's hash, so it was published like this.", fix};
  }
  return {ValueOrigin::Kind::kInDownload,
          "It was saved like this, or damaged since; no hash shows which.", fix};
}

void report_value_faults(Report& report, const Path& folder, const TensorMap& map,
                         std::span<const ValueFault> faults, const ValueOriginOf& origin_of) {
  std::vector<FaultGroup> groups;
  for (const ValueFault& fault : faults) {
    const TensorPart& part = map.part_at(*fault.tensor, fault.offset);
    const std::string& file = *part.file;
    ValueOrigin origin = origin_of(fault, file);
    if (fault.kind == ValueFault::Kind::kZeroRows && origin.kind != ValueOrigin::Kind::kUnknown)
      continue;
    auto group = std::ranges::find_if(groups, [&](const FaultGroup& known) {
      return known.kind == fault.kind && known.origin == origin;
    });
    if (group == groups.end()) group = groups.insert(group, {fault.kind, std::move(origin)});
    group->tensors.insert(fault.tensor);
    group->files.insert(file);
    if (++group->count > kMaxListedFaults) continue;
    group->lines.push_back(fmt::format("{}: {}", fault.tensor->name, fault.description));
    group->places.push_back({file, std::string(fault.tensor->name),
                             part.file_offset + fault.offset - part.tensor_offset});
  }
  for (FaultGroup& group : groups) add_group(report, folder, std::move(group));
}

}  // namespace checkpoint
