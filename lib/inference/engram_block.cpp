#include "inference/engram_block.h"

#include <fmt/format.h>

#include "base/floats.h"

namespace checkpoint::inference {

EngramBlock::Rows::Rows(const EngramSource& source, const StoredTensor& tensor)
    : file(source.fs, source.tables.folder() / source.tables.file_of(tensor).name),
      offset(tensor.offset),
      width(tensor.shape->back()) {}

std::string EngramBlock::Rows::read(std::uint64_t row) {
  return file.read_text(offset + row * width, width);
}

EngramBlock::EngramBlock(ModelState& model, const Engram& engram, const EngramSource& source)
    : workspace_(model.workspace),
      engram_(engram),
      hidden_(model.architecture.hidden),
      streams_(model.architecture.streams),
      hash_(engram, source.folded_tokens),
      codes_(source, *source.tables.find(engram.module + ".weight")),
      scales_(source, *source.tables.find(engram.module + ".scale")),
      keys_value_(workspace_.load(engram.keys_value)),
      query_norm_(workspace_.load_grouped(engram.query_norm, hidden_)),
      key_norm_(workspace_.load_grouped(engram.key_norm, hidden_)) {}

Grid EngramBlock::look_up(const Step& step) {
  std::vector<float> values;
  for (const std::span<const std::uint32_t> sequence : step.histories()) {
    for (const std::uint64_t row : hash_.rows_for(sequence)) {
      const std::string codes = codes_.read(row);
      const std::string scales = scales_.read(row);
      for (std::size_t i = 0; i < codes.size(); ++i) {
        values.push_back(from_e4m3(static_cast<std::uint8_t>(codes[i])) *
                         from_e8m0(static_cast<std::uint8_t>(scales[i / kMxGroup])));
      }
      if (!all_finite(std::span(values).last(codes.size()))) {
        workspace_.require_finite();  // an earlier NaN is the one to report
        workspace_.fail_not_finite(fmt::format("row {} of {}", row, engram_.module),
                                   {base_name(codes_.file.path())});
      }
      rows_used_.insert(row);
    }
  }
  return workspace_.upload(values, engram_.keys_value.columns);
}

void EngramBlock::apply(const Step& step, Grid residual) {
  const Workspace::Scope scope(workspace_);
  const Dims streams{step.tokens, streams_, hidden_};
  const Grid keys = workspace_.apply(keys_value_, step.tokens, look_up(step)).grouped(hidden_);
  workspace_.add(streams,
                 gate_by_match(workspace_, streams, {keys, key_norm_, residual, query_norm_},
                               keys.from_value(streams_ * hidden_)),
                 residual);
}

}  // namespace checkpoint::inference
