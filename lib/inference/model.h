// The forward pass: runs any Architecture, from token ids to logits.
//
// The parts. Three layers lead from the check to the arithmetic:
//
//   smoke.h       is the check that ft-verify makes. It tokenizes, and judges the result.
//   model_run.h   picks the back end, measures the perplexity of a text, and decodes greedily.
//   model.h       builds a Block or Connector (blocks/) for each value of the Architecture.
//
// Blocks do all their work through a Workspace, which owns the memory on the back end
// (kernels/backend.h) and finds weights through the WeightStore. No block knows a
// family, a config key or a tensor's name: sizes, settings and names come from the Architecture,
// and the stored form of each matrix from the Schema.
//
// The data flow. `feed` cuts its tokens into steps. A step may hold chunks of several sequences,
// which share the matrix products and are apart in all that looks at earlier tokens. For each step
// the host reads the tokens' embedding rows and uploads them as the residual. Each layer then runs
// its mixer and its feed-forward block: a connector makes the block's input from the residual, and
// adds the block's output back. The last connector and the output head turn the residual into
// logits.
//
// Activations are float32, and stay on the back end. Only the router's scores and the logits come
// back to the host. Small tensors are uploaded when the model is built. Matrices stay on disk in
// their stored form: the back end reads them when it multiplies, and keeps as many as its budget
// allows. So a model may be far larger than the memory.
//
// The invariants.
//
// - A Grid points into the back end's memory, which may be a GPU's. The host may compute with its
//   address but must never read or write through it.
// - Scratch memory is a stack. A grid from it is valid until the enclosing Workspace::Scope ends.
//   Whatever a block remembers between steps is reserved when the block is built.
// - Chunks arrive in order, and once a sequence begins, those before it are over. So there is one
//   recurrent state, which is zeroed then. Each sequence has its own rows of a cache, and together
//   they never outgrow the workspace's capacity.
// - Every matrix product is checked for NaN and infinity on the back end, and the host looks at the
//   outcome before it uses any downloaded value. So a bad value never chooses an expert or a token,
//   and the error names the first product in which one appeared.
#pragma once

#include <functional>

#include "inference/blocks/engram.h"

namespace checkpoint::inference {

// Whether logits are wanted only for the last token that is fed, or for every one.
enum class Logits { kLast, kAll };

// The side tables of a model. Each may be null if no layer needs it.
struct Tables {
  RowReader* ple = nullptr;
  const EngramSource* engram = nullptr;
};

// Tokens to append to a sequence. There is at least one, and each is below the vocabulary's size.
struct Feed {
  std::span<const std::uint32_t> tokens;
  Logits wanted = Logits::kLast;
  bool begins_sequence = false;  // otherwise they go on with the latest
};

class Model {
 public:
  // The arguments must outlive the model, and the architecture must have no `inference_fault`.
  Model(const Architecture& architecture, Workspace& workspace, Tables tables);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  // Returns a row of logits for each token that they are wanted for, in order. Throws
  // smoke.not_finite.
  std::vector<float> feed(std::span<const Feed> feeds);
  // `notify` is called each time that a step has gone through a layer.
  void on_layer(std::function<void()> notify) { notify_ = std::move(notify); }

  // The numbers of distinct experts and table rows that all sequences so far have used.
  [[nodiscard]] std::size_t experts_used() const { return state_.expert_uses.size(); }
  [[nodiscard]] std::size_t table_rows_used() const;

 private:
  struct ConnectedBlock {
    std::unique_ptr<Connector> connector;
    std::unique_ptr<Block> block;
  };
  struct LoadedLayer {
    std::unique_ptr<NgramBlock> ngrams;   // null in most layers
    std::unique_ptr<EngramBlock> engram;  // likewise
    ConnectedBlock mixer;
    ConnectedBlock feed_forward;
    std::optional<float> output_scale;
  };
  // Consecutive tokens of a step.
  struct Rows {
    std::size_t first = 0;
    std::size_t count = 0;
  };

  std::unique_ptr<Connector> load_connector(const Connection& connection);
  LoadedLayer load_layer(const Layer& layer, Tables tables);
  [[nodiscard]] std::size_t residual_width() const;
  // Both return the residual of the tokens.
  Grid embed(const Step& step);
  Grid run_layers(Step& step);
  void run_block(const ConnectedBlock& connected, const Step& step, Grid residual);
  // Runs the step, and appends the logits of the `wanted` rows.
  void run_step(Step step, std::span<const Rows> wanted, std::vector<float>& logits);

  const Architecture& architecture_;
  Workspace& workspace_;
  ModelState state_;
  std::optional<LoadedNorm> embedding_norm_;
  std::vector<LoadedLayer> layers_;
  std::unique_ptr<Connector> head_connector_;
  LoadedLinear head_;
  std::vector<std::uint32_t> tokens_;  // of all sequences; never reallocated, since steps view it
  std::size_t slot_ = 0;               // where the latest sequence begins in `tokens_`
  std::function<void()> notify_;
};

}  // namespace checkpoint::inference
