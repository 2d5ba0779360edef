#include "inference/loaded_model.h"

#include <algorithm>

#include "inputs/table/find_table.h"
#include "model/config.h"

namespace checkpoint::inference {
namespace {

// True for a failure that means that we cannot run this model, and not that it is damaged.
bool only_prevents_running(const Failure& failure) {
  return failure.code().cause == Cause::kUnsupported || failure.is(code::kTokenizerMissing);
}

const Architecture& runnable_architecture(const Directory& directory) {
  if (!directory.schema)
    fail(code::kUnsupportedModel, {.message = "not checked: the model's family is unknown"});
  const Schema& schema = *directory.schema;
  const Json& config = directory.config->root;
  if (const auto& fault = schema.architecture->inference_fault) throw Failure(*fault);
  if (const FtwIndex& index = directory.index.value(); index.has_tiled_banks())
    fail_no_forward_pass(config, index.banks.common + " banks");
  return *schema.architecture;
}

}  // namespace

LoadedModel::LoadedModel(const Directory& directory)
    : directory_(directory),
      architecture_(runnable_architecture(directory)),
      store_(*directory.fs, directory.folder(), directory.index.value(), *directory.schema) {
  if (const Census* ple = directory.ple())
    table_.emplace(map_rows(directory.catalog, *ple, TableHome::kFtw));
  const auto has_engram = [](const Layer& layer) { return layer.engram.has_value(); };
  if (std::ranges::any_of(architecture_.layers, has_engram)) {
    engram_.emplace(EngramSource{*directory.fs, directory.catalog,
                                 Tokenizer::load(*directory.fs, directory.folder()).folded_ids()});
  }
}

std::uint64_t LoadedModel::parameters() const {
  std::uint64_t count = 0;
  for (const TensorSpec& spec : directory_.schema->tensors) {
    const std::uint64_t matrices = spec.kind == TensorKind::kBank ? spec.shape.front() : 1;
    if (spec.form) count += matrices * spec.form->rows * spec.form->columns;
  }
  return count;
}

RunRequest LoadedModel::request() {
  return {.architecture = architecture_,
          .store = store_,
          .tables = {table_ ? &*table_ : nullptr, engram_ ? &*engram_ : nullptr}};
}

std::optional<Tokenizer> load_tokenizer_if_usable(const Directory& directory) {
  try {
    return Tokenizer::load(*directory.fs, directory.folder());
  } catch (const Failure& failure) {
    if (!only_prevents_running(failure)) throw;
    return std::nullopt;
  }
}

bool run_inference_check(Report& report, const std::string& name,
                         const std::function<void()>& work) {
  std::string skip_reason;
  const bool is_clean = attempt(report, [&] {
    try {
      work();
    } catch (const Failure& failure) {
      if (!only_prevents_running(failure)) throw;
      skip_reason = failure.what();
    }
  });
  if (!is_clean && report.findings.back().status != Status::kDamaged)
    skip_reason = report.findings.back().message;
  if (skip_reason.empty()) {
    record_check(report, name, is_clean);
  } else {
    skip_check(report, name, skip_reason);
  }
  return skip_reason.empty();
}

}  // namespace checkpoint::inference
