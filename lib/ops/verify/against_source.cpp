#include "ops/verify/against_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "base/text.h"
#include "ops/target/survey.h"

namespace checkpoint {
namespace {

void report_differences(const Directory& directory, const Path& source, const Target& target,
                        const Survey& survey, Report& report) {
  std::vector<std::pair<std::size_t, Segment>> ranges;
  std::set<std::string> tensors(target.absent.begin(), target.absent.end());
  survey.for_each_segment(
      [&](const Block& block, const Segment& segment, Verdict verdict, const Digest&) {
        const Region& region = target.plan.files[block.file].layout.regions[segment.region];
        if (verdict == Verdict::kSame || verdict == Verdict::kUnknown) return;
        if (!target.existing[block.file].in_place) return;
        if (region.kind == RegionKind::kTensor) tensors.insert(region.name);
        if (ranges.empty() || ranges.back().first != block.file ||
            !extend(ranges.back().second, segment)) {
          ranges.emplace_back(block.file, segment);
        }
      });
  if (ranges.empty() && tensors.empty()) return;
  Wording wording{.message = fmt::format("{} differs from what {} converts to, in {}",
                                         directory.folder().string(), source.string(),
                                         counted(tensors.size(), "tensor")),
                  .details = {"A few differences are damage. If most tensors differ, it is another "
                              "model or revision."},
                  .fix = directory.remedies.repair_bytes(directory.listing)};
  for (const auto& [file, segment] : ranges) {
    const FileLayout& layout = target.plan.files[file].layout;
    if (wording.files.empty() || wording.files.back() != layout.name)
      wording.files.push_back(layout.name);
    wording.details.push_back(describe(layout, segment));
  }
  for (const std::string& name : target.absent) {
    wording.details.push_back(name + ": missing, or of another type or shape");
  }
  add(report, code::kContentDiffers, std::move(wording));
}

void report_edited_copies(FileSystem& fs, const Directory& directory, const Download& download,
                          Report& report) {
  // Stored checksums have already told.
  if (std::ranges::count(report.findings, code::kFileEdited.name, &Finding::code) > 0) return;
  std::vector<std::string> edited;
  for (const ListedFile& file : download.companions.copied) {
    const ListedFile* copy = directory.listing.find(file.name);
    if (copy == nullptr || !copy->info.is_file() ||
        std::max(copy->info.size, file.info.size) > limit::kJsonBytes)
      continue;
    const std::string ours = read_file(fs, directory.folder() / file.name, limit::kJsonBytes);
    const std::string theirs = read_file(fs, download.folder() / file.name, limit::kJsonBytes);
    if (without_byte_order_mark(ours) != without_byte_order_mark(theirs))
      edited.push_back(file.name);
  }
  if (edited.empty()) return;
  add(report, code::kFileEdited,
      {.message = fmt::format("not as in the download, under {}: {}", directory.folder().string(),
                              joined(edited)),
       .files = edited,
       .fix = directory.remedies.revert(edited)});
}

}  // namespace

void check_against_source(FileSystem& fs, const Directory& directory, const Path& source,
                          const Controls& controls, Report& report) {
  Report of_source;
  const std::unique_ptr<Download> download =
      examine_download(fs, source, directory.schema_options(), of_source);
  std::uint64_t compared = 0;
  const bool passed = attempt(report, [&] {
    std::erase_if(of_source.findings, leaves_weights_usable);
    for (Finding& finding : of_source.findings)
      report.findings.emplace_back(std::move(finding)).check.clear();
    if (!of_source.findings.empty()) return;
    Target target = start_target(directory, *download, kDefaultBlockBytes);
    target_shards(fs, directory, *download, std::nullopt, false, target);
    target_tables(fs, directory, *download, std::nullopt, target);
    Survey survey = start_survey(target);
    run_survey(fs, target, survey, controls, {});
    report_differences(directory, source, target, survey, report);
    report_edited_copies(fs, directory, *download, report);
    compared = target.plan.total_bytes();
  });
  record_check(report, "source", passed, passed ? byte_size(compared) : "");
}

}  // namespace checkpoint
