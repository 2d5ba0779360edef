// Runs an Engram. Like an NgramBlock, it changes the residual directly.
#pragma once

#include "formats/safetensors/catalog.h"
#include "inference/engram_hash.h"
#include "inference/ngram_block.h"

namespace checkpoint::inference {

// What the Engram blocks of a model need besides the FTW shards.
struct EngramSource {
  ReadOnlyFileSystem& fs;
  const Catalog& tables;  // complete, and of the right types and shapes
  std::vector<std::uint32_t> folded_tokens;
};

class EngramBlock {
 public:
  EngramBlock(ModelState& model, const Engram& engram, const EngramSource& source);

  void apply(const Step& step, Grid residual);
  // The number of distinct table rows that have been read.
  [[nodiscard]] std::size_t rows_used() const { return rows_used_.size(); }

 private:
  // One of the table's two tensors, whose elements are single bytes.
  struct Rows {
    Rows(const EngramSource& source, const StoredTensor& tensor);
    std::string read(std::uint64_t row);

    FileReader file;
    std::uint64_t offset;
    std::size_t width;
  };

  // Returns [tokens, heads * row width], in scratch memory.
  Grid look_up(const Step& step);

  Workspace& workspace_;
  const Engram& engram_;
  std::size_t hidden_;
  std::size_t streams_;
  EngramHash hash_;
  Rows codes_;
  Rows scales_;
  LoadedLinear keys_value_;
  LoadedNorm query_norm_;
  LoadedNorm key_norm_;
  std::set<std::uint64_t> rows_used_;
};

}  // namespace checkpoint::inference
