#include "ops/convert/convert.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/allowances.h"
#include "base/text.h"
#include "inputs/download/download_checks.h"
#include "inputs/download/download_values.h"
#include "inputs/download/hub_hashes.h"
#include "ops/convert/conversion.h"
#include "ops/convert/output_folder.h"
#include "ops/convert/quant_backend.h"
#include "ops/convert/value_guard.h"
#include "pipeline/destination.h"
#include "plan/tables/diagnosis.h"

namespace checkpoint {
namespace {

class Converter {
 public:
  Converter(FileSystem& fs, const ConvertOptions& options, const Controls& controls,
            const Tuning& tuning, ConvertResult& result)
      : fs_(fs),
        options_(options),
        controls_(controls),
        tuning_(tuning),
        result_(result),
        report_(result.report) {}

  void run() {
    const std::unique_ptr<Download> download = examine();
    if (!report_.ok()) return;
    if (!options_.widen_table) refuse_unreadable_table(*download);
    Conversion conversion = plan_conversion(
        *download, round_down(options_.shard_bytes, kFtwAlignment), tuning_.block_bytes);
    conversion.is_hub_checked = options_.check_source && has_all_hub_hashes(*download);
    const bool existed = fs_.info(output_, Links::kKeep).is_directory();
    if (existed && !options_.dry_run) lock_ = lock_output(fs_, output_);
    const OutputState state = examine_output(fs_, output_, conversion, options_.force, command_);
    ValueGuard guard(fs_, output_, *download, conversion, options_.allow);
    Writer writer(fs_, conversion.plan, write_options(conversion.plan, state, guard), state.done);

    ConvertPlan& plan = result_.plan.emplace(summarize(*download, conversion));
    plan.output = output_;
    plan.action = state.action;
    if (state.action != ConvertAction::kNothing) check_free_space(plan, writer, state);
    if (!conversion.index.side_files.empty()) {
      // Brackets in the path are only a warning: the folder can be renamed after the conversion.
      if (const auto fault = input_fault([&] { require_literal_path(output_); }))
        add(report_, *fault).severity = Severity::kWarning;
    }
    if (report_.ok() && options_.check_source) check_hub_hashes(*download, controls_, report_);
    if (!report_.ok()) return;
    if (!options_.dry_run && state.action != ConvertAction::kNothing)
      check_source_head(*download, controls_, report_);
    apply_allowances(report_, options_.allow);
    if (!report_.ok()) return;
    if (options_.on_plan) options_.on_plan(plan, report_);
    if (options_.dry_run) return;
    if (state.action == ConvertAction::kNothing) {
      remove_leftovers();
      return;
    }
    if (!existed) claim_new_folder(conversion);
    write(*download, conversion, state, writer, guard);
  }

 private:
  std::unique_ptr<Download> examine() {
    if (options_.shard_bytes < kFtwAlignment || options_.output.empty()) {
      fail(code::kUsageInvalid,
           {.message = options_.output.empty() ? "no output folder is given"
                                               : "a shard must hold at least 4096 bytes",
            .fix = "see ft-checkpoint --help"});
    }
    require_allowable(options_.allow);
    const SchemaOptions schema_options{nvfp4_expert_kernel(options_.quant_backend)};
    const Location source = classify(fs_, options_.source);
    output_ = fs_.resolve(options_.output);
    resolved_ = options_;
    resolved_.source = source.path;
    resolved_.output = output_;
    command_ = command::convert(resolved_);
    std::unique_ptr<Download> download = open_and_check_download(source, schema_options, report_);
    // Tokenizer faults are only warnings: a tokenizer can be added without converting again.
    for (Finding& finding : report_.findings) {
      if (finding.severity == Severity::kError && leaves_weights_usable(finding))
        finding.severity = Severity::kWarning;
    }
    if (download) require_apart(fs_, download->listing, output_);
    check_stop(controls_);
    return download;
  }

  void refuse_unreadable_table(const Download& download) const {
    const Census* ple = download.ple();
    if (ple == nullptr || ple->form != TableForm::kNvfp4) return;
    ConvertOptions widened = resolved_;
    widened.widen_table = true;
    fail(
        code::kUnsupportedQuantization,
        {.message = fmt::format("the PLE table under {} is NVFP4, which is unsupported: FreeToken "
                                "reads it only as FP8 or BF16",
                                download.folder().string()),
         .details = {fmt::format("--ple-as bf16 widens it without changing a value, from {} to {}.",
                                 byte_size(ple->table.bytes_in(TableForm::kNvfp4)),
                                 byte_size(ple->table.bytes_in(TableForm::kBf16)))},
         .fix = command::line(command::convert(widened))});
  }

  [[nodiscard]] WriteOptions write_options(const Plan& plan, const OutputState& state,
                                           ValueGuard& guard) const {
    std::set<std::string> files = state.converter_files;
    for (const OutputFile& file : plan.files) files.insert(file.layout.name);
    return {.folder = output_,
            .journal = output_ / kJournalName,
            .header = {plan.identity(), command_, {files.begin(), files.end()}},
            .activity = "converting",
            .table_mode = options_.table_mode,
            .tuning = tuning_,
            .inspect = [&guard](const Block& block, Bytes so_far, std::size_t from) {
              return guard.inspect(block, so_far, from);
            }};
  }

  void check_free_space(ConvertPlan& plan, const Writer& writer, const OutputState& state) {
    std::uint64_t freed = 0;
    for (const std::string& name : state.converter_files) {
      const FileInfo info = fs_.info(output_ / name, Links::kKeep);
      if (info.links == 1 && !writer.keeps(name)) freed += info.allocated;
    }
    std::uint64_t needed = writer.space_needed();
    for (const PlannedFile& file : plan.files) {
      // Reserve three times the size of the index and the checksums, to cover the journal too: it
      // holds the same digests in longer lines.
      if (file.role == role_name(FileRole::kIndex)) needed += 3 * round_up(file.bytes, kPageBytes);
    }
    plan.resumed_bytes = writer.resumed_bytes();
    plan.needed_bytes = needed - std::min(needed, freed);
    plan.free_bytes = check_space(fs_, output_, plan.needed_bytes, report_);
  }

  void claim_new_folder(const Conversion& conversion) {
    make_directories(fs_, output_);
    lock_ = lock_output(fs_, output_);
    // Another run may have written here since we saw that the folder did not exist.
    if (examine_output(fs_, output_, conversion, /*force=*/false, command_).action !=
        ConvertAction::kConvert) {
      fail_changed(output_);
    }
  }

  // Removes the journal of a run that was stopped just after it had published the index.
  void remove_leftovers() {
    if (!fs_.info(output_ / kJournalName, Links::kKeep).exists()) return;
    fs_.sync_directory(output_);
    fs_.remove(output_ / kJournalName);
  }

  void clear_old_files(const Plan& plan, std::set<std::string> old) {
    // Remove the old index first, and sync, so that it never describes the new bytes.
    if (fs_.info(output_ / kIndexName, Links::kKeep).exists()) {
      fs_.remove(output_ / kIndexName);
      fs_.sync_directory(output_);
    }
    old.erase(std::string(kJournalName));
    for (const OutputFile& file : plan.files) old.erase(file.layout.name);
    remove_files(fs_, output_, old);
  }

  // The same command would stop at the same value, so it is not the fix.
  void explain_bad_values() {
    ConvertOptions accepting = resolved_;
    accepting.allow.emplace_back(code::kValuesNotFinite.name);
    std::ranges::find(report_.findings, code::kValuesNotFinite.name, &Finding::code)
        ->details.push_back(fmt::format("{} is unfinished. To convert them as they are: {}",
                                        output_.string(),
                                        command::line(command::convert(accepting))));
  }

  // The same command would meet the same limit, so it is not the fix.
  void explain_file_size_limit(const Conversion& conversion, const std::string& resume_command) {
    constexpr std::uint64_t kFitsAnywhere = std::uint64_t{1} << 30;
    Finding& failure = report_.findings.back();
    failure.details.push_back(fmt::format(
        "{} is unfinished. If the limit can be lifted (see ulimit -f), this goes on: {}",
        output_.string(), resume_command));
    ConvertOptions smaller = resolved_;
    smaller.shard_bytes = round_down(std::min(kFitsAnywhere, fs_.largest_file()), kFtwAlignment);
    const bool would_fit = std::ranges::all_of(conversion.plan.files, [&](const OutputFile& file) {
      const bool has_failed = output_ / file.layout.name == failure.files.front();
      return file.layout.role == FileRole::kShard
                 ? !has_failed || file.layout.size() > smaller.shard_bytes
                 : !has_failed && file.layout.size() <= fs_.largest_file();
    });
    failure.fix = would_fit && smaller.shard_bytes > 0
                      ? command::forced(command::convert(smaller))
                      : "lift the limit, or choose a file system that allows large files";
  }

  void write(const Download& download, const Conversion& conversion, const OutputState& state,
             Writer& writer, ValueGuard& guard) {
    // While the old index exists, a rerun needs --force. Once it is gone, a rerun must leave
    // --force out, or it would start over.
    std::string resume_command =
        options_.force ? command::forced(command_) : command::line(command_);
    const bool written = attempt(report_, [&] {
      writer.begin();
      clear_old_files(conversion.plan, state.converter_files);
      resume_command = command::line(command_);
      Checksums checksums = writer.write(controls_);
      if (!guard.finish(writer, controls_, report_)) return;
      // Zeros may be the release's own, or a hole in the download. The Hub's hashes can tell.
      if (has_finding(report_, code::kValuesZeros) && !options_.check_source &&
          has_all_hub_hashes(download))
        check_hub_hashes(download, controls_, report_);
      if (!report_.ok()) return;
      publish_index(fs_, output_, conversion, std::move(checksums));
      fs_.remove(output_ / kJournalName);
    });
    if (!written && report_.status() == Status::kDamaged &&
        has_finding(report_, code::kValuesNotFinite)) {
      explain_bad_values();
    } else if (has_finding(report_, code::kFileHashMismatch)) {
      report_.findings.back().details.push_back(
          fmt::format("{} is unfinished. With a sound download, start over: {}", output_.string(),
                      command::forced(command_)));
    } else if (!written &&
               report_.findings.back().message.ends_with(std::generic_category().message(EFBIG))) {
      explain_file_size_limit(conversion, resume_command);
    } else if (!written) {
      explain_how_to_resume(report_.findings.back(), output_, resume_command,
                            command::forced(command_));
    } else if (const auto copies = writer.unlinked_tables();
               options_.table_mode == TableMode::kLink && !copies.empty()) {
      add(report_, code::kPleNotLinked,
          {.message = fmt::format("{} written, not linked", counted(copies.size(), "table file")),
           .details =
               {"A link needs a source file that holds only the table and is on the same volume. "
                "Linux also lets you link only a file that you own or may write to."},
           .files = copies});
    }
  }

  FileSystem& fs_;
  const ConvertOptions& options_;
  const Controls& controls_;
  const Tuning& tuning_;
  ConvertResult& result_;
  Report& report_;
  Path output_;
  ConvertOptions resolved_;  // the options with resolved paths, for printed commands
  command::Words command_;
  std::unique_ptr<Lock> lock_;
};

}  // namespace

ConvertResult convert(FileSystem& fs, const ConvertOptions& options, const Controls& controls,
                      const Tuning& tuning) {
  ConvertResult result;
  attempt(result.report, [&] { Converter(fs, options, controls, tuning, result).run(); });
  return result;
}

ConvertResult convert(const ConvertOptions& options, const Controls& controls) {
  return convert(real_file_system(), options, controls);
}

}  // namespace checkpoint
