#include "ops/repair/repair.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "inputs/download/hub_hashes.h"
#include "ops/repair/identity.h"
#include "ops/repair/mender.h"
#include "ops/repair/repair_inputs.h"
#include "ops/repair/repair_plan.h"
#include "ops/verify/structure.h"
#include "ops/verify/tables.h"
#include "pipeline/destination.h"
#include "pipeline/stream/stream.h"

namespace checkpoint {
namespace {

class Repairer {
 public:
  Repairer(FileSystem& fs, const RepairInputs& inputs, const RepairOptions& options,
           const Controls& controls, const Tuning& tuning, RepairResult& result)
      : fs_(fs),
        directory_(*inputs.directory),
        donor_(inputs.donor.value()),
        folder_(directory_.folder()),
        stored_(directory_.checksums().value ? &*directory_.checksums().value : nullptr),
        options_(options),
        controls_(controls),
        tuning_(tuning),
        identity_(directory_, donor_, controls, tuning),
        result_(result),
        report_(result.report) {
    options_.directory = folder_;
  }

  void run() {
    has_wrong_config_ = identity_.compare_configs(is_reverted(std::string(kConfigName)));
    const Target target = plan_target();
    const RecordedDigests recorded(target, stored_, donor_);
    RepairLog log(fs_, folder_, target, tuning_, options_.dry_run || options_.list_needs);
    const Examination examination =
        examine_directory(fs_, target, recorded, log, controls_, tuning_);
    const Survey& survey = examination.survey;
    Items items = list_items(target, recorded, survey);
    if (stored_ != nullptr)
      check_against_other_records(target, *stored_, recorded, controls_, tuning_, items);

    const Shortfall shortfall(directory_, donor_, options_, target, recorded, items);
    result_.needed_files = shortfall.needed_files();
    if (options_.list_needs) return;
    shortfall.require_none();
    const std::set<FileRole> confirmed = identity_.weigh_evidence(target, items, examination);
    const Steps steps = choose_steps(directory_, donor_, step_rules(confirmed), target, survey);
    identity_.require_recorded_bytes(items, steps.written_copies, recorded, shortfall);

    Backup backup(directory_);
    const TrustFacts facts{.written_copies = steps.written_copies,
                           .added_copies = target.added_copies,
                           .is_same_model = is_same_model(confirmed, items),
                           .is_same_revision = compare_revisions(directory_, donor_) == true,
                           .trusted_earlier = backup.trusted_earlier()};
    const Trust trust = assess_trust(donor_, target, items, facts, controls_, report_);
    if (!report_.ok()) return;
    backup.plan(donor_, target, survey, steps, items, trust);
    const IndexUpdate update(directory_, donor_, target, steps, trust, options_.table_only);
    RepairPlan& plan = result_.plan.emplace(
        describe_repair(directory_, donor_, target, survey, steps, backup, update));
    plan.resumed_bytes = log.resumed_bytes();
    plan.free_bytes = check_space(fs_, folder_, plan.needed_bytes, report_);
    report_doubts(trust, backup, items);
    if (!report_.ok()) return;
    if (options_.on_plan) options_.on_plan(plan, report_);
    if (options_.dry_run) return;

    if (backup.is_needed())
      write_undo_file(fs_, folder_ / backup.file_name(), backup.record(), controls_);
    Mender mender(fs_, folder_, target, steps, backup.record());
    const Survey mended = mender.write(survey, recorded, log, controls_, tuning_);
    if (const auto refusal = input_fault([&] {
          identity_.require_recorded_bytes(list_items(target, recorded, mended), {}, recorded,
                                           shortfall);
        })) {
      mender.discard();
      throw Failure(*refusal);
    }
    require_hub_hashes(target, steps, trust, mender);
    publish(mender, update, mended);
    check_result();
  }

 private:
  [[nodiscard]] bool is_reverted(const std::string& name) const {
    return options_.revert_all || std::ranges::count(options_.revert, name) > 0;
  }

  [[nodiscard]] std::string why_restored(const std::string& name) const {
    const bool is_wrong = has_wrong_config_ && describes_tensors(name);
    if ((!is_wrong && !is_reverted(name)) || directory_.is_as_converted(name)) return "";
    return is_wrong ? "does not describe these weights" : "was edited";
  }

  Target plan_target() {
    Target target = make_target(
        directory_, donor_,
        {.tables = true,
         .copies = !options_.table_only,
         .shards = !options_.table_only,
         .realign_flat_banks = true,
         .must_restore = [this](const std::string& name) { return !why_restored(name).empty(); },
         .stored = stored_,
         .block_bytes = stored_ != nullptr ? stored_->block_bytes : tuning_.block_bytes});
    // An unfinished conversion's files have their full size before they have their bytes.
    if (!directory_.journal) unchecked_ = drop_unknowable_files(stored_, target);
    return target;
  }

  [[nodiscard]] StepRules step_rules(const std::set<FileRole>& confirmed) const {
    return {[this](const std::string& name) { return why_restored(name); }, options_.table_mode,
            !confirmed.contains(FileRole::kShard)};
  }

  // Fine-tunes often share a table, so only the shards or the Hub's commit can show this.
  [[nodiscard]] bool is_same_model(const std::set<FileRole>& confirmed, const Items& items) const {
    const bool needs_sample =
        options_.table_only &&
        !std::ranges::all_of(items, [](const auto& item) { return item.second.is_proven(); });
    const bool shards_agree =
        needs_sample ? identity_.compare_sample_of_shards() : confirmed.contains(FileRole::kShard);
    if (const std::optional<bool> is_same = compare_revisions(directory_, donor_)) return *is_same;
    return shards_agree || (options_.table_only && confirmed.contains(FileRole::kTable));
  }

  void report_doubts(const Trust& trust, const Backup& backup, const Items& items) {
    const std::string source = donor_.folder();
    const std::string way_back = "To put back what is replaced: " + command::undo(folder_);
    if (!trust.trusted.empty()) {
      add(report_, code::kRepairUnconfirmed,
          {.message = fmt::format(
               "{} is taken on trust for {}: no checksum confirms that its copy is right", source,
               abridged({trust.trusted.begin(), trust.trusted.end()}, 3)),
           .details = {"That copy could itself be damaged, or be of another revision.",
                       "From now on ft-verify shows any change to those bytes, but does not call "
                       "them verified.",
                       way_back}});
    } else if (backup.is_needed()) {
      add(report_, code::kRepairSaved,
          {.message = "what is replaced is saved, since no checksum proves it wrong",
           .details = {way_back}});
    }
    for (const auto& [name, item] : items) {
      if (item.role != FileRole::kCopy && !item.is_offered && !item.is_proven())
        unchecked_.push_back(name);
    }
    if (unchecked_.empty()) return;
    add(report_, code::kRepairUnchecked,
        {.message = fmt::format("not checked, for lack of checksums and of a copy in {}: {}",
                                source, abridged(unchecked_, 3)),
         .details = {"To check those too, repair from the whole download."}});
  }

  void require_hub_hashes(const Target& target, const Steps& steps, const Trust& trust,
                          Mender& mender) {
    const auto source_of = [&](std::size_t file) -> const SourceFile& {
      return target.plan.sources[*target.plan.files[file].identical_source];
    };
    std::vector<HashClaim> claims;
    for (const std::size_t file : trust.files_to_hash) {
      claims.push_back({steps.files[file].working_path(folder_), source_of(file).info().size,
                        donor_.download->hash_of(source_of(file))});
    }
    const std::set<std::string> met = files_meeting_hashes(fs_, folder_, claims, controls_);
    for (std::size_t i = 0; i < claims.size(); ++i) {
      if (met.contains(claims[i].name)) continue;
      // The log lists the wrong block as correct. Without it a rerun compares them all again.
      remove_repair_log(fs_, folder_);
      mender.discard();
      throw wrong_bytes_from_hub(source_of(trust.files_to_hash[i]).path());
    }
  }

  void publish(Mender& mender, const IndexUpdate& update, const Survey& mended) {
    mender.install();
    // Publish the index before the checksums. After a crash between the two, ft-verify then reports
    // the new files as unchecked and not as damaged.
    if (update.index()) publish_file(fs_, folder_ / kIndexName, *update.index());
    if (const auto checksums = update.checksums(mended))
      publish_file(fs_, folder_ / kChecksumsName, *checksums);
    mender.retire_obsolete_shards();
    // The repair has taken the place of an unfinished move. Its log shows that, and so goes last.
    if (directory_.listing.has_file(kJournalName)) fs_.remove(folder_ / kMoveRecordName);
    fs_.remove(folder_ / kJournalName);
    remove_repair_log(fs_, folder_);
    for (const ListedFile& file : directory_.listing.files) {
      const bool is_shard_part = file.name.ends_with(".ftw.part");
      if (file.name.ends_with(".part") && is_converter_file_name(file.name) &&
          !(is_shard_part && options_.table_only)) {
        fs_.remove(folder_ / file.name);
      }
    }
  }

  // Runs the structure checks on the result, to report at once any fault that a repair cannot mend.
  void check_result() {
    const std::unique_ptr<Directory> mended =
        open_directory({InputKind::kFtw, folder_, &fs_}, donor_.folder());
    if (options_.table_only) return check_tables(*mended, report_);
    check_structure(*mended, Depth::kContent, report_);
  }

  FileSystem& fs_;
  const Directory& directory_;
  const Donor& donor_;
  const Path& folder_;
  const Checksums* stored_;
  RepairOptions options_;
  const Controls& controls_;
  const Tuning& tuning_;
  IdentityCheck identity_;
  RepairResult& result_;
  Report& report_;
  bool has_wrong_config_ = false;
  std::vector<std::string> unchecked_;  // files and tensors that nothing could be compared with
};

}  // namespace

RepairResult repair(FileSystem& fs, const RepairOptions& options, const Controls& controls,
                    const Tuning& tuning) {
  RepairResult result;
  attempt(result.report, [&] {
    const RepairInputs inputs = open_repair_inputs(fs, options, controls, result.report);
    if (!result.report.ok()) return;
    attempt(result.report, [&] { Repairer(fs, inputs, options, controls, tuning, result).run(); });
    // A run that ends with a damage finding, such as a refused download, leaves no log behind.
    if (result.report.status() == Status::kDamaged && inputs.lock)
      remove_repair_log(fs, inputs.directory->folder());
  });
  return result;
}

RepairResult repair(const RepairOptions& options, const Controls& controls) {
  return repair(real_file_system(), options, controls);
}

}  // namespace checkpoint
