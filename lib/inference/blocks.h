// The running counterparts of an Architecture's values: a Block for each Mixer and FeedForward, and
// a Connector for each Connection. inference/model.h has the overview.
#pragma once

#include <memory>
#include <set>

#include "inference/workspace.h"

namespace checkpoint::inference {

// Consecutive tokens of the sequence that go through the layers together.
struct Step {
  std::size_t start = 0;  // the position of the first one
  std::size_t tokens = 0;
  // The tokens' RoPE angles, for each entry of BlockContext::ropes.
  std::vector<Grid> angles;
};

// What the blocks of one model share. It must outlive them, and so must the Architecture.
struct BlockContext {
  Workspace& workspace;
  const Architecture& architecture;
  // The distinct RoPE settings. Attention blocks register theirs here when they are made, so that
  // layers with the same settings share one table of angles.
  std::vector<Rope> ropes;
  // Each expert that a token has been routed to, as its layer's Experts and its number there.
  std::set<std::pair<const Experts*, std::size_t>> used_experts;
};

// A mixer keeps what it needs of earlier tokens, so it must be given the steps in order.
class Block {
 public:
  virtual ~Block() = default;
  // `in` and the result are [tokens, hidden]. The result is in scratch memory.
  virtual Grid apply(const Step& step, Grid in) = 0;
};

std::unique_ptr<Block> make_block(BlockContext& context, const Attention& attention);
std::unique_ptr<Block> make_block(BlockContext& context, const DeltaNet& net);
std::unique_ptr<Block> make_block(BlockContext& context, const GatedMlp& mlp);
std::unique_ptr<Block> make_block(BlockContext& context, const MixtureOfExperts& mixture);

// The residual is [tokens, streams, hidden].
class Connector {
 public:
  virtual ~Connector() = default;
  // Returns the block's input, in scratch memory.
  virtual Grid read(std::size_t tokens, Grid residual) = 0;
  // Adds the block's output to the residual. It may use what `read` left in scratch memory, so it
  // must follow a `read` of the same tokens within the same Workspace::Scope.
  virtual void write(std::size_t tokens, Grid output, Grid residual) = 0;
};

std::unique_ptr<Connector> make_connector(BlockContext& context, const NormConnection& connection);
std::unique_ptr<Connector> make_connector(BlockContext& context, const HyperConnection& connection);

}  // namespace checkpoint::inference
