#include "ops/repair/repair.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "inputs/download/hub_hashes.h"
#include "inputs/hub/cache.h"
#include "ops/repair/identity.h"
#include "ops/repair/index_update.h"
#include "ops/repair/mender.h"
#include "ops/verify/structure.h"
#include "ops/verify/tables.h"
#include "pipeline/destination.h"
#include "plan/tables/diagnosis.h"

namespace checkpoint {
namespace {

std::string_view name_of(Treatment treatment) {
  switch (treatment) {
    case Treatment::kPatch:
      return "patch";
    case Treatment::kComplete:
      return "complete";
    case Treatment::kWrite:
      return "write";
    case Treatment::kLink:
      return "link";
    default:
      return "keep";
  }
}

class Repairer {
 public:
  Repairer(FileSystem& fs, const RepairOptions& options, const Controls& controls,
           const Tuning& tuning, RepairResult& result)
      : fs_(fs),
        options_(options),
        controls_(controls),
        tuning_(tuning),
        result_(result),
        report_(result.report) {}

  void run() {
    open_both();
    if (!report_.ok()) return;
    attempt(report_, [&] { mend(); });
    // A refusal leaves the directory as it was.
    if (report_.status() == Status::kDamaged && !options_.dry_run) remove_repair_log(fs_, folder_);
  }

 private:
  void mend() {
    Identity identity(*directory_, *download_, stored_);
    StepRules rules{identity.check_config(fs_), options_.table_mode == TableMode::kLink};
    if (options_.table_only) identity.check_sample(fs_);
    Target target = make_target(rules);
    Survey survey = start_survey(target);
    RepairLog log(fs_, folder_, target, survey, tuning_);
    run_survey(fs_, target, survey, controls_, tuning_, [&](const BlockSurvey& compared) {
      if (!options_.dry_run) log.note_compared(compared);
    });
    identity.check_digests(target, survey);
    identity.check_survivors(target, survey);
    settle_dispute(identity.disputed());
    if (!report_.ok()) return;
    rules.keep_unmatched = !identity.is_confirmed();
    const std::vector<FileStep> steps =
        choose_steps(fs_, *directory_, *download_, rules, target, survey);

    const Records records(fs_, *directory_, stored_);
    const std::optional<std::string> index =
        records.new_index(target.index, options_.table_only ? nullptr : download_.get());
    RepairPlan& plan = result_.plan.emplace(describe_steps(target, steps));
    plan.resumed_bytes = log.resumed_bytes();
    if (index)
      plan.steps.push_back({"write", std::string(kIndexName),
                            directory_->index ? "brought up to date" : "missing or unreadable",
                            index->size()});
    if (const auto sums = records.new_checksums(target, survey, steps, index)) {
      plan.steps.push_back({"write", std::string(kChecksumsName),
                            stored_ ? "brought up to date" : "none yet", sums->size()});
    }
    weigh(plan, identity);
    if (!report_.ok()) return;
    if (options_.on_plan) options_.on_plan(plan, report_);
    if (options_.dry_run) return;

    Mender mender(fs_, folder_, target, steps, survey);
    mender.write(identity, log, controls_, tuning_);
    if (const auto refusal = input_fault([&] { identity.check_digests(target, survey); })) {
      mender.discard();
      throw Failure(*refusal);
    }
    mender.install();
    // The index first: old checksums under it only leave the new files unchecked.
    if (index) publish_file(fs_, folder_ / kIndexName, *index);
    if (const auto sums = records.new_checksums(target, survey, steps, index))
      publish_file(fs_, folder_ / kChecksumsName, *sums);
    clear_away(target);
    check_result();
  }

  void open_both() {
    folder_ = locate(fs_, options_.directory);
    const Path source = locate(fs_, options_.source);
    const auto is_ftw = [&](const Path& path) {
      return fs_.info(path, Links::kFollow).is_directory() && is_ftw_directory(fs_, path);
    };
    if (!is_ftw(folder_)) {
      fail(code::kUsageInvalid,
           {.message = fmt::format("{} is no FTW directory", folder_.string()),
            .fix = is_ftw(source) ? fmt::format("swap the two paths: {} is one", source.string())
                                  : "to make one, run: " + command::convert_to_new_folder(source)});
    }
    if (!options_.dry_run) lock_ = lock_output(fs_, folder_);
    directory_ = open_directory(fs_, folder_, source);
    // Damaged checksums are simply made anew.
    for (const std::optional<Failure>& fault :
         {directory_->index_fault, input_fault([&] { stored_ = read_checksums(fs_, folder_); })}) {
      if (fault && fault->code().status == Status::kUnable) throw Failure(*fault);
    }
    if (options_.table_only) {
      open_table_source(source);
    } else {
      refuse_tiled_banks();
      download_ = examine_download(fs_, source, schema_options(), report_);
      std::erase_if(report_.findings, leaves_weights_usable);
      if (report_.ok()) report_.checks.clear();
    }
    if (download_) require_apart(fs_, download_->listing, folder_);
  }

  // Without an index, the checksums still tell which kernel it was converted for.
  [[nodiscard]] SchemaOptions schema_options() const {
    if (directory_->index || !stored_) return directory_->schema_options();
    const bool has_alphas = std::ranges::any_of(stored_->files, [](const FileChecksums& file) {
      return std::ranges::count(file.layout.regions, "gate_up_alpha", &Region::name) > 0;
    });
    return {has_alphas ? "w4a4" : ""};
  }

  void refuse_tiled_banks() const {
    if (!directory_->index || !directory_->index->banks.is_tiled()) return;
    fail(code::kUnsupportedBackend,
         {.message = fmt::format(
              "{} has {} banks, which are unsupported: only GPU libraries can tile them",
              folder_.string(), directory_->index->banks.common),
          .fix = "convert it again, with ft-checkpoint --force or with FreeToken's own `ft "
                 "checkpoint`"});
  }

  void open_table_source(const Path& source) {
    if (!directory_->index) {
      fail(code::kFtwNoIndex,
           {.message = fmt::format("{} has no readable {}, so it lacks more than its table",
                                   folder_.string(), kIndexName),
            .fix = directory_->remedies.repair()});
    }
    download_ = scan_source(fs_, source);
    interpret_source(fs_, *download_, {});
    if (!download_->census && download_->schema->side_tables.empty()) {
      fail(code::kUsageInvalid,
           {.message = fmt::format("the model in {} has no PLE table", source.string()),
            .fix = directory_->remedies.repair()});
    }
    if (!download_->census) return;
    // It may lack any shards, but those that it has must be right.
    diagnose_table(report_, *download_->census, download_->catalog, download_->refetch());
    std::erase_if(report_.findings, [](const Finding& finding) {
      return finding.code != code::kPleMismatch.name && finding.code != code::kPleDuplicate.name;
    });
  }

  // A damaged download must not overwrite good bytes.
  void settle_dispute(const std::set<std::string>& tensors) {
    if (tensors.empty()) return;
    check_hub_hashes(fs_, *download_, controls_, report_);
    if (report_.checks.back().status != CheckStatus::kSkipped) return;
    add(report_, code::kRepairUnconfirmed,
        {.message = fmt::format(
             "the two differ in {}, and no checksum tells which is right, so {} is taken on trust",
             counted(tensors.size(), "tensor"), download_->folder().string()),
         .details = {abridged({tensors.begin(), tensors.end()}, 3)}});
  }

  Target make_target(const StepRules& rules) {
    Target target =
        start_target(*directory_, *download_, stored_ ? stored_->block_bytes : tuning_.block_bytes);
    target_tables(fs_, *directory_, *download_, stored_, target);
    if (!options_.table_only) {
      target_copies(fs_, *directory_, *download_, rules.restore_config, target);
      target_shards(fs_, *directory_, *download_, stored_, true, target);
    }
    std::erase_if(target.obsolete, [&](const std::string& name) {
      return !is_converter_file_name(name) || !fs_.info(folder_ / name, Links::kKeep).exists();
    });
    return target;
  }

  [[nodiscard]] RepairPlan describe_steps(const Target& target,
                                          const std::vector<FileStep>& steps) const {
    RepairPlan plan{folder_, download_->folder()};
    for (const std::string& name : target.retired) {
      plan.steps.push_back({"retire", name, "it would mislead FreeToken; renamed to .unused"});
    }
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].treatment == Treatment::kNone) continue;
      plan.steps.push_back({std::string(name_of(steps[i].treatment)),
                            target.plan.files[i].layout.name, steps[i].reason,
                            steps[i].write_bytes});
      plan.needed_bytes += round_up(steps[i].new_bytes, kPageBytes);
    }
    for (const std::string& name : target.obsolete)
      plan.steps.push_back({"remove", name, "nothing in it is used"});
    return plan;
  }

  void weigh(RepairPlan& plan, const Identity& identity) {
    for (const RepairStep& step : plan.steps) {
      plan.write_bytes += step.bytes;
      if (step.file == kIndexName || step.file == kChecksumsName)
        plan.needed_bytes += round_up(step.bytes, kPageBytes);
    }
    plan.free_bytes = check_space(fs_, folder_, plan.needed_bytes, report_);
    const auto brings_data = [](const RepairStep& step) {
      return step.bytes > 0 || step.action == "link";
    };
    if (identity.is_confirmed() || std::ranges::none_of(plan.steps, brings_data)) return;
    add(report_, code::kRepairUnconfirmed,
        {.message = fmt::format("nothing is left to compare, so {} is taken on trust", plan.source),
         .details = {"Another model or revision could pass too."}});
  }

  void clear_away(const Target& target) {
    for (const std::string& name : target.obsolete) fs_.remove(folder_ / name);
    fs_.remove(folder_ / kJournalName);
    remove_repair_log(fs_, folder_);
    for (const ListedFile& file : directory_->listing.files) {
      const bool is_table_part = file.name.ends_with(".safetensors.part");
      if (file.name.ends_with(".part") && is_converter_file_name(file.name) &&
          (is_table_part || !options_.table_only)) {
        fs_.remove(folder_ / file.name);
      }
    }
  }

  // Some faults are beyond a download's help, and the user should hear of them now.
  void check_result() {
    const std::unique_ptr<Directory> mended = open_directory(fs_, folder_, download_->folder());
    if (options_.table_only) return check_tables(fs_, *mended, report_);
    check_structure(fs_, *mended, Depth::kContent, report_);
  }

  FileSystem& fs_;
  const RepairOptions& options_;
  const Controls& controls_;
  const Tuning& tuning_;
  RepairResult& result_;
  Report& report_;
  Path folder_;
  std::unique_ptr<Lock> lock_;
  std::unique_ptr<Directory> directory_;
  std::optional<Checksums> stored_;
  std::unique_ptr<Download> download_;
};

}  // namespace

RepairResult repair(FileSystem& fs, const RepairOptions& options, const Controls& controls,
                    const Tuning& tuning) {
  RepairResult result;
  attempt(result.report, [&] { Repairer(fs, options, controls, tuning, result).run(); });
  return result;
}

RepairResult repair(const RepairOptions& options, const Controls& controls) {
  return repair(real_file_system(), options, controls);
}

}  // namespace checkpoint
