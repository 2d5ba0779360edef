// Every finding code. Each has a row in docs/findings.md and a test that provokes it.
#pragma once

#include <array>
#include <string_view>

#include "checkpoint/report.h"

namespace checkpoint {

// What caused a finding. Callers use it to tell a bad input from a failure of the machine.
enum class Cause {
  kInput,        // the files or the command line
  kUnsupported,  // input that may be fine, but that these tools or the engine do not handle
  kEnvironment,  // the disk, the machine or a signal; the input may well be fine
};

struct Code {
  std::string_view name;
  Severity severity;
  Status status;
  Cause cause = Cause::kInput;

  bool operator==(const Code&) const = default;
};

namespace code {

constexpr Code damage(std::string_view name) { return {name, Severity::kError, Status::kDamaged}; }
constexpr Code usage(std::string_view name) { return {name, Severity::kError, Status::kUsage}; }
constexpr Code unable(std::string_view name) { return {name, Severity::kError, Status::kUnable}; }
constexpr Code unsupported(std::string_view name) {
  return {name, Severity::kError, Status::kUnable, Cause::kUnsupported};
}
constexpr Code environment(std::string_view name) {
  return {name, Severity::kError, Status::kUnable, Cause::kEnvironment};
}
constexpr Code interrupt(std::string_view name) {
  return {name, Severity::kError, Status::kInterrupted, Cause::kEnvironment};
}
constexpr Code warning(std::string_view name) { return {name, Severity::kWarning, Status::kGood}; }
constexpr Code note(std::string_view name) { return {name, Severity::kNote, Status::kGood}; }

inline constexpr Code kUsageInvalid = usage("usage.invalid");
inline constexpr Code kUsageNoEffect = warning("usage.no_effect");
inline constexpr Code kPathNotFound = usage("path.not_found");
inline constexpr Code kPathHoldsModels = usage("path.holds_models");
inline constexpr Code kInterrupted = interrupt("run.interrupted");
inline constexpr Code kInternal = environment("run.failed");
inline constexpr Code kIoError = environment("io.error");
inline constexpr Code kIoNoSpace = environment("io.no_space");
inline constexpr Code kIoChanged = environment("io.changed");
inline constexpr Code kHubOffline = environment("hub.offline");
inline constexpr Code kHubUnreachable = environment("hub.unreachable");
inline constexpr Code kHubDenied = environment("hub.denied");
inline constexpr Code kHubBadAnswer = environment("hub.bad_answer");
inline constexpr Code kHubWrongBytes = environment("hub.wrong_bytes");
inline constexpr Code kHubRefetched = note("hub.refetched");
inline constexpr Code kMoveRefused = usage("move.refused");
inline constexpr Code kMoveUnfinished = usage("move.unfinished");
inline constexpr Code kReuseNothing = note("reuse.nothing");
inline constexpr Code kReuseOtherOptions = note("reuse.other_options");
inline constexpr Code kLimitExceeded = damage("limit.exceeded");

inline constexpr Code kJsonSyntax = damage("json.syntax");
inline constexpr Code kJsonMark = damage("json.byte_order_mark");
inline constexpr Code kJsonValue = damage("json.value");
inline constexpr Code kConfigMissing = damage("config.missing");
inline constexpr Code kConfigNeedsFlag = warning("config.needs_flag");

inline constexpr Code kUnsupportedModel = unsupported("unsupported.model");
inline constexpr Code kUnsupportedQuantization = unsupported("unsupported.quantization");
inline constexpr Code kUnsupportedFormat = unsupported("unsupported.format");
inline constexpr Code kUnsupportedBackend = unsupported("unsupported.backend");
inline constexpr Code kUnsupportedTokenizer = unsupported("unsupported.tokenizer");

inline constexpr Code kSourceNoWeights = damage("source.no_weights");
inline constexpr Code kSourceIsFtw = usage("source.is_ftw");
inline constexpr Code kSourceMixedCommits = damage("source.mixed_commits");
inline constexpr Code kSourceLitter = note("source.litter");
inline constexpr Code kSourceUnusedFile = note("source.unused_file");
inline constexpr Code kIndexStale = damage("index.stale");
inline constexpr Code kIndexEscapes = damage("index.escapes");

inline constexpr Code kFileMissing = damage("file.missing");
inline constexpr Code kFileUnfinished = damage("file.unfinished");
inline constexpr Code kFileBrokenLink = damage("file.broken_link");
inline constexpr Code kFileShort = damage("file.short");
inline constexpr Code kFileLong = damage("file.long");
inline constexpr Code kFileNotWeights = damage("file.not_weights");
inline constexpr Code kFileBadHeader = damage("file.bad_header");
inline constexpr Code kFileHashMismatch = damage("file.hash_mismatch");
inline constexpr Code kFileEdited = warning("file.edited");
inline constexpr Code kFileAdded = warning("file.added");

inline constexpr Code kTensorMissing = damage("tensor.missing");
inline constexpr Code kTensorMismatch = damage("tensor.mismatch");
inline constexpr Code kTensorUnexpected = damage("tensor.unexpected");
inline constexpr Code kTensorDuplicate = damage("tensor.duplicate");
inline constexpr Code kTensorBadValue = damage("tensor.bad_value");
inline constexpr Code kTensorUnindexed = note("tensor.unindexed");
inline constexpr Code kSaveWrongPrefix = damage("save.wrong_prefix");
inline constexpr Code kSaveAdapter = damage("save.adapter");
inline constexpr Code kSaveNotGathered = damage("save.not_gathered");
inline constexpr Code kSaveNoTower = note("save.no_tower");
inline constexpr Code kQuantMismatch = damage("quant.mismatch");
inline constexpr Code kTokenizerMissing = damage("tokenizer.missing");
inline constexpr Code kTokenizerDamaged = damage("tokenizer.damaged");

inline constexpr Code kValuesNotFinite = damage("values.not_finite");
inline constexpr Code kValuesZeros = damage("values.zeros");
inline constexpr Code kValuesZeroRows = note("values.zero_rows");
inline constexpr Code kValuesUntiedHead = damage("values.untied_head");

inline constexpr Code kChatNoTemplate = warning("chat.no_template");
inline constexpr Code kChatBadStopToken = damage("chat.bad_stop_token");
inline constexpr Code kChatUnknownToken = warning("chat.unknown_token");
inline constexpr Code kChatBadTemplate = damage("chat.bad_template");
inline constexpr Code kChatNoStop = damage("chat.no_stop");
inline constexpr Code kChatUnavailable = environment("chat.unavailable");

inline constexpr Code kPleNoShards = damage("ple.no_shards");
inline constexpr Code kPleNonContiguous = damage("ple.non_contiguous");
inline constexpr Code kPleIncomplete = damage("ple.incomplete");
inline constexpr Code kPleDuplicate = damage("ple.duplicate");
inline constexpr Code kPleNoScale = damage("ple.no_scale");
inline constexpr Code kPleMismatch = damage("ple.mismatch");
inline constexpr Code kPleStaleIndex = damage("ple.stale_index");
inline constexpr Code kPleBadConstants = damage("ple.bad_constants");
inline constexpr Code kPlePatternPath = damage("ple.pattern_path");
inline constexpr Code kPleNotLinked = note("ple.not_linked");
inline constexpr Code kTableMissing = damage("table.missing");

inline constexpr Code kOutputInSource = usage("output.in_source");
inline constexpr Code kOutputForeign = usage("output.foreign");
inline constexpr Code kOutputExists = usage("output.exists");
inline constexpr Code kOutputLocked = environment("output.locked");
inline constexpr Code kOutputInMemory = warning("output.in_memory");

inline constexpr Code kOutputSpaceUnknown = note("output.space_unknown");
inline constexpr Code kFtwUnfinished = damage("ftw.unfinished");
inline constexpr Code kFtwNoIndex = damage("ftw.no_index");
inline constexpr Code kFtwBadIndex = damage("ftw.bad_index");
inline constexpr Code kFtwOutdated = damage("ftw.outdated");
inline constexpr Code kFtwUnusual = note("ftw.unusual");
inline constexpr Code kFtwBusy = warning("ftw.busy");

inline constexpr Code kChecksumsDamaged = damage("checksums.damaged");
inline constexpr Code kChecksumsUnconfirmed = note("checksums.unconfirmed");
inline constexpr Code kChecksumsMissing = warning("checksums.missing");
inline constexpr Code kContentDamaged = damage("content.damaged");
inline constexpr Code kContentDiffers = damage("content.differs_from_source");
inline constexpr Code kContentOtherId = damage("content.other_id");
inline constexpr Code kContentDiffersFromOther = damage("content.differs_from_other");
inline constexpr Code kStrictUnmet = damage("strict.unmet");
inline constexpr Code kRequireUnmet = damage("require.unmet");
inline constexpr Code kBundleDamaged = damage("bundle.damaged");

inline constexpr Code kRepairOtherModel = damage("repair.other_model");
inline constexpr Code kRepairSourceLacks = damage("repair.source_lacks");
inline constexpr Code kRepairNoSource = usage("repair.no_source");
inline constexpr Code kRepairUnconfirmed = warning("repair.unconfirmed");
inline constexpr Code kRepairLeftAlone = warning("repair.left_alone");
inline constexpr Code kRepairUnchecked = warning("repair.unchecked");
inline constexpr Code kRepairSaved = note("repair.saved");
inline constexpr Code kUndoImpossible = damage("undo.impossible");

inline constexpr Code kSmokeUnavailable = unable("smoke.unavailable");
inline constexpr Code kSmokeNotFinite = damage("smoke.not_finite");
inline constexpr Code kSmokeUnexpected = damage("smoke.unexpected");
inline constexpr Code kSmokeForeignTokenizer = damage("smoke.foreign_tokenizer");
inline constexpr Code kSmokePerplexity = damage("smoke.perplexity");
inline constexpr Code kSmokeNoGpu = environment("smoke.no_gpu");

inline constexpr Code kPackScaledBf16 = unable("pack.scaled_bf16");
inline constexpr Code kPackBadScale = damage("pack.bad_scale");
inline constexpr Code kPackWidth = warning("pack.width");
inline constexpr Code kCompareShape = damage("compare.shape");
inline constexpr Code kCompareRowsDiffer = damage("compare.rows_differ");
inline constexpr Code kCompareNoRows = unable("compare.no_rows");

inline constexpr Code kTableNone = usage("table.none");
inline constexpr Code kGgufBadHeader = damage("gguf.bad_header");
inline constexpr Code kGgufNoTable = damage("gguf.no_table");
inline constexpr Code kGgufBadTable = damage("gguf.bad_table");
inline constexpr Code kGgufNewerReader = note("gguf.newer_reader");

// For looking a code up by its name.
inline constexpr auto kAll = std::to_array<Code>({kUsageInvalid,
                                                  kUsageNoEffect,
                                                  kPathNotFound,
                                                  kPathHoldsModels,
                                                  kInterrupted,
                                                  kInternal,
                                                  kIoError,
                                                  kIoNoSpace,
                                                  kIoChanged,
                                                  kHubOffline,
                                                  kHubUnreachable,
                                                  kHubDenied,
                                                  kHubBadAnswer,
                                                  kHubWrongBytes,
                                                  kHubRefetched,
                                                  kMoveRefused,
                                                  kMoveUnfinished,
                                                  kReuseNothing,
                                                  kReuseOtherOptions,
                                                  kLimitExceeded,
                                                  kJsonSyntax,
                                                  kJsonMark,
                                                  kJsonValue,
                                                  kConfigMissing,
                                                  kConfigNeedsFlag,
                                                  kUnsupportedModel,
                                                  kUnsupportedQuantization,
                                                  kUnsupportedFormat,
                                                  kUnsupportedBackend,
                                                  kUnsupportedTokenizer,
                                                  kSourceNoWeights,
                                                  kSourceIsFtw,
                                                  kSourceMixedCommits,
                                                  kSourceLitter,
                                                  kSourceUnusedFile,
                                                  kIndexStale,
                                                  kIndexEscapes,
                                                  kFileMissing,
                                                  kFileUnfinished,
                                                  kFileBrokenLink,
                                                  kFileShort,
                                                  kFileLong,
                                                  kFileNotWeights,
                                                  kFileBadHeader,
                                                  kFileHashMismatch,
                                                  kFileEdited,
                                                  kFileAdded,
                                                  kTensorMissing,
                                                  kTensorMismatch,
                                                  kTensorUnexpected,
                                                  kTensorDuplicate,
                                                  kTensorBadValue,
                                                  kTensorUnindexed,
                                                  kSaveWrongPrefix,
                                                  kSaveAdapter,
                                                  kSaveNotGathered,
                                                  kSaveNoTower,
                                                  kQuantMismatch,
                                                  kTokenizerMissing,
                                                  kTokenizerDamaged,
                                                  kValuesNotFinite,
                                                  kValuesZeros,
                                                  kValuesZeroRows,
                                                  kValuesUntiedHead,
                                                  kChatNoTemplate,
                                                  kChatBadStopToken,
                                                  kChatUnknownToken,
                                                  kChatBadTemplate,
                                                  kChatNoStop,
                                                  kChatUnavailable,
                                                  kPleNoShards,
                                                  kPleNonContiguous,
                                                  kPleIncomplete,
                                                  kPleDuplicate,
                                                  kPleNoScale,
                                                  kPleMismatch,
                                                  kPleStaleIndex,
                                                  kPleBadConstants,
                                                  kPlePatternPath,
                                                  kPleNotLinked,
                                                  kTableMissing,
                                                  kOutputInSource,
                                                  kOutputForeign,
                                                  kOutputExists,
                                                  kOutputLocked,
                                                  kOutputInMemory,
                                                  kOutputSpaceUnknown,
                                                  kFtwUnfinished,
                                                  kFtwNoIndex,
                                                  kFtwBadIndex,
                                                  kFtwOutdated,
                                                  kFtwUnusual,
                                                  kFtwBusy,
                                                  kChecksumsDamaged,
                                                  kChecksumsUnconfirmed,
                                                  kChecksumsMissing,
                                                  kContentDamaged,
                                                  kContentDiffers,
                                                  kContentOtherId,
                                                  kContentDiffersFromOther,
                                                  kStrictUnmet,
                                                  kRequireUnmet,
                                                  kBundleDamaged,
                                                  kRepairOtherModel,
                                                  kRepairSourceLacks,
                                                  kRepairNoSource,
                                                  kRepairUnconfirmed,
                                                  kRepairLeftAlone,
                                                  kRepairUnchecked,
                                                  kRepairSaved,
                                                  kUndoImpossible,
                                                  kSmokeUnavailable,
                                                  kSmokeNotFinite,
                                                  kSmokeUnexpected,
                                                  kSmokeForeignTokenizer,
                                                  kSmokePerplexity,
                                                  kSmokeNoGpu,
                                                  kPackScaledBf16,
                                                  kPackBadScale,
                                                  kPackWidth,
                                                  kCompareShape,
                                                  kCompareRowsDiffer,
                                                  kCompareNoRows,
                                                  kTableNone,
                                                  kGgufBadHeader,
                                                  kGgufNoTable,
                                                  kGgufBadTable,
                                                  kGgufNewerReader});

}  // namespace code
}  // namespace checkpoint
