// A decoder of any supported family, from token ids to logits.
#pragma once

#include <functional>

#include "inference/blocks.h"
#include "inference/ngram_layer.h"

namespace checkpoint::inference {

enum class Logits { kLast, kAll };

class Model {
 public:
  // Longer input goes through in parts, which bounds the memory for activations.
  static constexpr std::size_t kStepTokens = 128;

  // `bench` must outlive the model. So must `table`, which may be null without a PLE layer.
  Model(Workbench& bench, RowReader* table);

  // Continues the sequence, which must stay within the workbench's capacity and the vocabulary.
  // Returns [tokens or 1, vocabulary]. Throws smoke.not_finite.
  std::vector<float> feed(std::span<const std::uint32_t> tokens, Logits wanted);
  void restart();
  // Called each time that a layer is done.
  void on_layer(std::function<void()> notify) { notify_ = std::move(notify); }

  [[nodiscard]] std::size_t experts_used() const { return experts_used_.size(); }
  [[nodiscard]] std::size_t table_rows_used() const { return ngrams_ ? ngrams_->rows_used() : 0; }

 private:
  struct Stage {
    std::unique_ptr<Connection> connection;
    std::unique_ptr<Block> block;
  };
  struct Layer {
    Stage mixer;
    Stage feed_forward;
  };

  Layer make_layer(std::size_t number);
  Grid embed(std::span<const std::uint32_t> tokens);
  Grid run_layers(std::span<const std::uint32_t> tokens, std::size_t length);
  void run_stage(const Stage& stage, const Step& step, Grid residual);

  Workbench& bench_;
  const ModelSettings& settings_;
  ExpertSet experts_used_;
  std::vector<Layer> layers_;
  std::optional<NgramLayer> ngrams_;
  std::unique_ptr<Connection> last_connection_;
  Weight head_;
  std::vector<std::uint32_t> sequence_;
  std::function<void()> notify_;
};

}  // namespace checkpoint::inference
