#include "ops/repair/repair.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "inputs/download/hub_hashes.h"
#include "ops/repair/identity.h"
#include "ops/repair/index_update.h"
#include "ops/repair/mender.h"
#include "ops/repair/repair_inputs.h"
#include "ops/verify/structure.h"
#include "ops/verify/tables.h"
#include "pipeline/destination.h"

namespace checkpoint {
namespace {

std::string_view action_name(FileAction action) {
  switch (action) {
    case FileAction::kPatch:
      return "patch";
    case FileAction::kComplete:
      return "complete";
    case FileAction::kWrite:
      return "write";
    case FileAction::kLink:
      return "link";
    default:
      return "keep";
  }
}

class Repairer {
 public:
  Repairer(FileSystem& fs, const RepairInputs& inputs, const RepairOptions& options,
           const Controls& controls, const Tuning& tuning, RepairResult& result)
      : fs_(fs),
        directory_(*inputs.directory),
        download_(*inputs.download),
        folder_(directory_.folder()),
        stored_(directory_.checksums().value ? &*directory_.checksums().value : nullptr),
        options_(options),
        controls_(controls),
        tuning_(tuning),
        result_(result),
        report_(result.report) {}

  void run() {
    const IdentityCheck identity(directory_, download_);
    const bool restore_config = identity.compare_configs();
    const bool shards_agree =
        options_.table_only && identity.compare_sample_of_shards(controls_, tuning_);
    const Target target = make_target(
        directory_, download_,
        {.tables = true,
         .copies = !options_.table_only,
         .shards = !options_.table_only,
         .realign_flat_banks = true,
         .restore_config = restore_config,
         .stored = stored_,
         .block_bytes = stored_ != nullptr ? stored_->block_bytes : tuning_.block_bytes});

    const RecordedDigests recorded(target, stored_);
    RepairLog log(fs_, folder_, target, tuning_, options_.dry_run);
    const Examination examination =
        examine_directory(fs_, target, recorded, log, controls_, tuning_);
    const Evidence evidence = identity.weigh_evidence(target, recorded, examination);
    check_disputed(evidence.disputed);
    if (!report_.ok()) return;

    const bool is_confirmed = shards_agree || evidence.confirms_source;
    const Steps steps =
        choose_steps(directory_, download_, {restore_config, options_.table_mode, !is_confirmed},
                     target, examination.survey);
    const IndexUpdate update(directory_, target, steps, options_.table_only ? nullptr : &download_);
    RepairPlan& plan = result_.plan.emplace(
        describe_steps(target, steps, update.index(), update.checksums(examination.survey)));
    plan.resumed_bytes = log.resumed_bytes();
    plan.free_bytes = check_space(fs_, folder_, plan.needed_bytes, report_);
    if (!is_confirmed) warn_of_unconfirmed_source(plan);
    if (!report_.ok()) return;
    if (options_.on_plan) options_.on_plan(plan, report_);
    if (options_.dry_run) return;

    Mender mender(fs_, folder_, target, steps);
    const Survey mended = mender.write(examination.survey, recorded, log, controls_, tuning_);
    if (const auto refusal =
            input_fault([&] { identity.require_recorded_bytes(target, recorded, mended); })) {
      mender.discard();
      throw Failure(*refusal);
    }
    mender.install();
    // Publish the index before the checksums. After a crash between the two, ft-verify then reports
    // the new files as unchecked and not as damaged.
    if (update.index()) publish_file(fs_, folder_ / kIndexName, *update.index());
    if (const auto checksums = update.checksums(mended))
      publish_file(fs_, folder_ / kChecksumsName, *checksums);
    remove_unused_files(target);
    check_result();
  }

 private:
  // `tensors` differ between the directory and the download, and no checksum shows which is right.
  // Check the download against the Hub's hashes, in case it is the damaged one. Without hashes,
  // warn.
  void check_disputed(const std::set<std::string>& tensors) {
    if (tensors.empty()) return;
    check_hub_hashes(download_, controls_, report_);
    if (report_.checks.back().status != CheckStatus::kSkipped) return;
    add(report_, code::kRepairUnconfirmed,
        {.message = fmt::format(
             "the two differ in {}, and no checksum tells which is right, so {} is taken on trust",
             counted(tensors.size(), "tensor"), download_.folder().string()),
         .details = {abridged({tensors.begin(), tensors.end()}, 3)}});
  }

  [[nodiscard]] RepairPlan describe_steps(const Target& target, const Steps& steps,
                                          const std::optional<std::string>& index,
                                          const std::optional<std::string>& checksums) const {
    RepairPlan plan{folder_, download_.folder()};
    for (const std::string& name : target.retired) {
      plan.steps.push_back({"retire", name, "it would mislead FreeToken; renamed to .unused"});
    }
    for (const FileStep& step : steps.files) {
      if (step.action == FileAction::kNone) continue;
      plan.steps.push_back(
          {std::string(action_name(step.action)), step.name, step.reason, step.write_bytes});
      plan.needed_bytes += round_up(step.new_bytes, kPageBytes);
    }
    for (const std::string& name : target.obsolete)
      plan.steps.push_back({"remove", name, "nothing in it is used"});
    const auto add_text_file = [&](std::string_view name, const std::optional<std::string>& text,
                                   const char* reason) {
      if (!text) return;
      plan.steps.push_back({"write", std::string(name), reason, text->size()});
      plan.needed_bytes += round_up(text->size(), kPageBytes);
    };
    add_text_file(kIndexName, index,
                  directory_.index ? "brought up to date" : "missing or unreadable");
    add_text_file(kChecksumsName, checksums,
                  stored_ != nullptr ? "brought up to date" : "none yet");
    for (const RepairStep& step : plan.steps) plan.write_bytes += step.bytes;
    return plan;
  }

  void warn_of_unconfirmed_source(const RepairPlan& plan) {
    if (plan.write_bytes == 0 && std::ranges::count(plan.steps, "link", &RepairStep::action) == 0)
      return;
    add(report_, code::kRepairUnconfirmed,
        {.message = fmt::format("nothing is left to compare, so {} is taken on trust", plan.source),
         .details = {"Another model or revision could pass too."}});
  }

  void remove_unused_files(const Target& target) {
    for (const std::string& name : target.obsolete) fs_.remove(folder_ / name);
    fs_.remove(folder_ / kJournalName);
    remove_repair_log(fs_, folder_);
    for (const ListedFile& file : directory_.listing.files) {
      const bool is_table_part = file.name.ends_with(".safetensors.part");
      if (file.name.ends_with(".part") && is_converter_file_name(file.name) &&
          (is_table_part || !options_.table_only)) {
        fs_.remove(folder_ / file.name);
      }
    }
  }

  // Runs the structure checks on the result, to report at once any fault that a repair cannot mend.
  void check_result() {
    const std::unique_ptr<Directory> mended =
        open_directory({InputKind::kFtw, folder_, &fs_}, download_.folder());
    if (options_.table_only) return check_tables(*mended, report_);
    check_structure(*mended, Depth::kContent, report_);
  }

  FileSystem& fs_;
  const Directory& directory_;
  const Download& download_;
  const Path& folder_;
  const Checksums* stored_;
  const RepairOptions& options_;
  const Controls& controls_;
  const Tuning& tuning_;
  RepairResult& result_;
  Report& report_;
};

}  // namespace

RepairResult repair(FileSystem& fs, const RepairOptions& options, const Controls& controls,
                    const Tuning& tuning) {
  RepairResult result;
  attempt(result.report, [&] {
    const RepairInputs inputs = open_repair_inputs(fs, options, result.report);
    if (!result.report.ok()) return;
    attempt(result.report, [&] { Repairer(fs, inputs, options, controls, tuning, result).run(); });
    // A run that ends with a damage finding, such as a refused download, leaves no log behind.
    if (result.report.status() == Status::kDamaged && !options.dry_run)
      remove_repair_log(fs, inputs.directory->folder());
  });
  return result;
}

RepairResult repair(const RepairOptions& options, const Controls& controls) {
  return repair(real_file_system(), options, controls);
}

}  // namespace checkpoint
