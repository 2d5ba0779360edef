// The running counterparts of an Architecture's values: a Block for each Mixer and FeedForward, and
// a Connector for each Connection. inference/model.h has the overview.
#pragma once

#include <map>
#include <memory>

#include "inference/weights/expert_queue.h"
#include "inference/workspace.h"

namespace checkpoint::inference {

// The most tokens in one step. It bounds the memory that activations take.
inline constexpr std::size_t kStepTokens = 256;

// Consecutive tokens of one sequence.
struct Chunk {
  std::size_t row = 0;    // of the first one, among the step's tokens
  std::size_t start = 0;  // its position in the sequence
  std::size_t tokens = 0;
  std::size_t slot = 0;                     // the row of the sequence's position 0 in a cache
  std::span<const std::uint32_t> sequence;  // from position 0 to the end of the chunk

  [[nodiscard]] std::size_t end() const { return start + tokens; }
  // The chunk's part of a grid that has a row for each token of the step.
  [[nodiscard]] Grid of(Grid all) const { return all.data == nullptr ? all : all.from_token(row); }
  // The sequence's part of a cache that has a row for every `block` positions.
  [[nodiscard]] Grid in_cache(Grid cache, std::size_t block = 1) const {
    return cache.from_token(slot / block);
  }
};

// Tokens that go through the layers together, so that each weight is read once for all of them.
struct Step {
  std::size_t tokens = 0;
  std::vector<Chunk> chunks;
  // The tokens' RoPE angles, for each entry of ModelState::ropes.
  std::vector<Grid> angles;

  // For each token, its sequence up to and including it.
  [[nodiscard]] std::vector<std::span<const std::uint32_t>> histories() const;
};

// Which keys an indexer chose. It is valid until the next indexer runs.
struct Choice {
  Grid chosen;                 // [token of the step][key]; null without an indexer
  std::size_t key_tokens = 1;  // the positions that one key stands for
  std::size_t all_up_to = 0;   // with no more keys than this, all are chosen

  // For Attend::chosen.
  [[nodiscard]] Grid of(const Chunk& chunk) const {
    return chunk.end() / key_tokens <= all_up_to ? Grid() : chunk.of(chosen);
  }
};

// What a layer with a compressor or an indexer leaves for the layers after it.
struct SharedKeys {
  Grid summaries;
  Grid index_keys;
  std::size_t key_tokens = 1;
  Choice choice;
  std::optional<Candidates> candidates;  // whose outcome is in `eligible`
  Grid eligible;
};

// What the blocks of one model share. It must outlive them, and so must the Architecture.
struct ModelState {
  Workspace& workspace;
  const Architecture& architecture;
  // The distinct RoPE settings. Attention blocks register theirs here when they are made, so that
  // layers with the same settings share one table of angles.
  std::vector<Rope> ropes;
  // As of the last block that was made. A block that needs it keeps a copy.
  SharedKeys shared_keys;
  Grid chosen;  // the memory of every Choice; reserved by the first indexer
  // How many steps have used each expert, by its layer's Experts and its number there.
  std::map<std::pair<const Experts*, std::size_t>, std::size_t> expert_uses;
  QueueMemory queue_memory;
};

// Copies each token's row of `rows` to its position in `cache`.
void append_to_cache(Workspace& workspace, const Step& step, Dims row, Grid rows, Grid cache);
// Zeroes a recurrent state if the chunk is the beginning of a sequence.
void forget_at_start(Workspace& workspace, const Chunk& chunk, Dims dims, Grid state);

// A mixer keeps what it needs of earlier tokens, so it must be given the steps in order.
class Block {
 public:
  virtual ~Block() = default;
  // `in` and the result are [tokens, hidden]. The result is in scratch memory.
  virtual Grid apply(const Step& step, Grid in) = 0;
};

std::unique_ptr<Block> make_block(ModelState& model, const Attention& attention);
std::unique_ptr<Block> make_block(ModelState& model, const DeltaNet& net);
std::unique_ptr<Block> make_block(ModelState& model, const ChannelDeltaNet& net);
std::unique_ptr<Block> make_block(ModelState& model, const LatentAttention& attention);
std::unique_ptr<Block> make_block(ModelState& model, const CompressedAttention& attention);
std::unique_ptr<Block> make_block(ModelState& model, const GatedMlp& mlp);
std::unique_ptr<Block> make_block(ModelState& model, const ParallelExperts& block);

std::unique_ptr<Block> make_block(ModelState& model, const MixtureOfExperts& mixture);

// The residual is [tokens, streams, hidden]. Each token's row ends in `streams` more values: the
// shares for StreamInput::kEarlierShares.
class Connector {
 public:
  virtual ~Connector() = default;
  // Returns the block's input, in scratch memory.
  virtual Grid read(std::size_t tokens, Grid residual) = 0;
  // Adds the block's output to the residual. It may use what `read` left in scratch memory, so it
  // must follow a `read` of the same tokens within the same Workspace::Scope.
  virtual void write(std::size_t tokens, Grid output, Grid residual) = 0;
};

std::unique_ptr<Connector> make_connector(ModelState& model, const NormConnection& connection);
std::unique_ptr<Connector> make_connector(ModelState& model, const HyperConnection& connection);
std::unique_ptr<Connector> make_connector(ModelState& model, const StreamConnection& connection);

}  // namespace checkpoint::inference
