// The forward pass: runs any Architecture, from token ids to logits.
//
// The parts. Four layers lead from the check to the arithmetic:
//
//   smoke.h       is the check that ft-verify makes. It tokenizes, and judges the result.
//   devices.h     picks the back end, and starts again on the CPU if the GPU fails.
//   model_run.h   measures the perplexity of a text and decodes greedily, on one back end.
//   model.h       builds a Block or Connector (blocks.h) for each value of the Architecture.
//
// Blocks do all their work through a Workspace, which owns the memory on the back end
// (kernels/backend.h) and finds weights through the WeightStore. Nothing in this folder knows a
// family, a config key or a tensor's name: sizes, settings and names come from the Architecture,
// and the stored form of each matrix from the Schema.
//
// The data flow. `feed` cuts its tokens into steps. For each step the host reads the tokens'
// embedding rows and uploads them as the residual. Each layer then runs its mixer and its
// feed-forward block: a connector makes the block's input from the residual, and adds the block's
// output back. The last connector and the output head turn the residual into logits.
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
// - Steps arrive in order, and a sequence never outgrows the workspace's capacity. `restart` zeroes
//   the recurrent states. The key and value caches need no clearing, because a position is always
//   written before it is read.
// - Every matrix product is checked for NaN and infinity on the back end, and the host looks at the
//   outcome before it uses any downloaded value. So a bad value never chooses an expert or a token,
//   and the error names the first product in which one appeared.
#pragma once

#include <functional>

#include "inference/blocks.h"
#include "inference/ngram_block.h"

namespace checkpoint::inference {

// Whether logits are wanted only for the last token that is fed, or for every one.
enum class Logits { kLast, kAll };

class Model {
 public:
  // The most tokens in one step. It bounds the memory that activations take.
  static constexpr std::size_t kStepTokens = 128;

  // All three must outlive the model, and the architecture must have no `inference_fault`. `table`
  // gives the rows of the PLE table; it may be null if no layer has an n-gram embedding.
  Model(const Architecture& architecture, Workspace& workspace, RowReader* table);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  // Appends tokens to the sequence. Each must be below the vocabulary's size. Returns
  // [tokens, vocabulary] for Logits::kAll, and else [1, vocabulary]. Throws smoke.not_finite.
  std::vector<float> feed(std::span<const std::uint32_t> tokens, Logits wanted);
  // Begins a new, empty sequence.
  void restart();
  // `notify` is called each time that a step has gone through a layer.
  void on_layer(std::function<void()> notify) { notify_ = std::move(notify); }

  // The numbers of distinct experts and table rows that all sequences so far have used.
  [[nodiscard]] std::size_t experts_used() const { return context_.used_experts.size(); }
  [[nodiscard]] std::size_t table_rows_used() const;

 private:
  struct ConnectedBlock {
    std::unique_ptr<Connector> connector;
    std::unique_ptr<Block> block;
  };
  struct LoadedLayer {
    std::unique_ptr<NgramBlock> ngrams;  // null in most layers
    ConnectedBlock mixer;
    ConnectedBlock feed_forward;
  };

  std::unique_ptr<Connector> load_connector(const Connection& connection);
  LoadedLayer load_layer(const Layer& layer, RowReader* table);
  // Both return the residual of the tokens.
  Grid embed(std::span<const std::uint32_t> tokens);
  Grid run_step(std::span<const std::uint32_t> tokens);
  void run_block(const ConnectedBlock& connected, const Step& step, Grid residual);

  const Architecture& architecture_;
  Workspace& workspace_;
  BlockContext context_;
  std::vector<LoadedLayer> layers_;
  std::unique_ptr<Connector> head_connector_;
  LoadedLinear head_;
  std::vector<std::uint32_t> sequence_;
  std::function<void()> notify_;
};

}  // namespace checkpoint::inference
