// Runs an Engram. Like an NgramBlock, it changes the residual directly.
#pragma once

#include <span>
#include <vector>

#include "formats/safetensors/catalog.h"
#include "inference/blocks/ngram.h"
#include "model/architecture.h"

namespace checkpoint::inference {

// The hash that picks the rows of an Engram table. No checkpoint stores its constants: the engine
// derives them from the config and the tokenizer, and so must we.

// What numpy.random.default_rng(seed).integers(bound, size=count) gives, for a bound above 2^32.
std::vector<std::uint64_t> numpy_integers(std::uint32_t seed, std::uint64_t bound,
                                          std::size_t count);

class EngramHash {
 public:
  // Throws ple.bad_constants if the heads do not fit the table, and unsupported.tokenizer if the
  // folded vocabulary has another size than the config says. `folded` is Tokenizer::folded_ids().
  // Both arguments must outlive the hash.
  EngramHash(const Engram& engram, std::span<const std::uint32_t> folded);

  // The row that each head looks up for the last token of `sequence`.
  [[nodiscard]] std::vector<std::uint64_t> rows_for(std::span<const std::uint32_t> sequence) const;

 private:
  const Engram& engram_;
  std::span<const std::uint32_t> folded_;
  std::vector<std::uint64_t> multipliers_;
  std::vector<std::uint64_t> head_sizes_;
};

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
