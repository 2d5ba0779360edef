#include "inference/model.h"

#include <fmt/core.h>

#include "inference/rope_angles.h"

namespace checkpoint::inference {
namespace {

constexpr const char* kHeadLocation = "the output head";

std::string layer_location(std::size_t number) { return fmt::format("layer {}", number); }

}  // namespace

Model::Model(const Architecture& architecture, Workspace& workspace, RowReader* table)
    : architecture_(architecture), workspace_(workspace), context_{workspace, architecture} {
  for (const Layer& layer : architecture.layers) {
    workspace.set_location(layer_location(layers_.size()));
    layers_.push_back(load_layer(layer, table));
  }
  workspace.set_location(kHeadLocation);
  head_connector_ = load_connector(architecture.head_connection);
  head_ =
      workspace.load(architecture.head.tied ? architecture.embedding : architecture.head.linear);
}

std::unique_ptr<Connector> Model::load_connector(const Connection& connection) {
  return std::visit([&](const auto& kind) { return make_connector(context_, kind); }, connection);
}

Model::LoadedLayer Model::load_layer(const Layer& layer, RowReader* table) {
  const auto load_block = [&](const auto& kind) { return make_block(context_, kind); };
  LoadedLayer loaded;
  if (layer.ngram_embedding) {
    loaded.ngrams = std::make_unique<NgramBlock>(context_, *layer.ngram_embedding, *table);
  }
  loaded.mixer.connector = load_connector(layer.mixer_connection);
  loaded.mixer.block = std::visit(load_block, layer.mixer);
  loaded.feed_forward.connector = load_connector(layer.feed_forward_connection);
  loaded.feed_forward.block = std::visit(load_block, layer.feed_forward);
  return loaded;
}

std::size_t Model::table_rows_used() const {
  std::size_t rows = 0;
  for (const LoadedLayer& layer : layers_) rows += layer.ngrams ? layer.ngrams->rows_used() : 0;
  return rows;
}

void Model::restart() {
  sequence_.clear();
  workspace_.clear_state();
}

Grid Model::embed(std::span<const std::uint32_t> tokens) {
  workspace_.set_location("the embedding");
  const WeightStore& store = workspace_.store();
  std::vector<float> values;
  for (const std::uint32_t token : tokens) {
    const std::vector<float> row = store.row(architecture_.embedding, token);
    if (!all_finite(row)) {
      const std::string name = architecture_.embedding.weight_name();
      workspace_.fail_not_finite(fmt::format("row {} of {}", token, name), {store.file_of(name)});
    }
    for (std::size_t stream = 0; stream < architecture_.streams; ++stream) {
      values.insert(values.end(), row.begin(), row.end());
    }
  }
  const std::size_t hidden = architecture_.hidden;
  return workspace_.upload(values, architecture_.streams * hidden).grouped(hidden);
}

void Model::run_block(const ConnectedBlock& connected, const Step& step, Grid residual) {
  const Workspace::Scope scope(workspace_);
  const Grid input = connected.connector->read(step.tokens, residual);
  connected.connector->write(step.tokens, connected.block->apply(step, input), residual);
}

Grid Model::run_step(std::span<const std::uint32_t> tokens) {
  Step step{.start = sequence_.size(), .tokens = tokens.size()};
  for (const Rope& rope : context_.ropes) {
    step.angles.push_back(workspace_.upload(
        rope_angles(rope, {.first = step.start, .count = step.tokens}), rope.width));
  }
  sequence_.insert(sequence_.end(), tokens.begin(), tokens.end());
  const Grid residual = embed(tokens);
  for (std::size_t number = 0; number < layers_.size(); ++number) {
    const LoadedLayer& layer = layers_[number];
    workspace_.set_location(layer_location(number));
    if (layer.ngrams) layer.ngrams->apply(step, sequence_, residual);
    run_block(layer.mixer, step, residual);
    run_block(layer.feed_forward, step, residual);
    if (notify_) notify_();
  }
  return residual;
}

std::vector<float> Model::feed(std::span<const std::uint32_t> tokens, Logits wanted) {
  if (sequence_.size() + tokens.size() > workspace_.capacity()) {
    throw std::logic_error("the sequence outgrew the model's cache");
  }
  std::vector<float> logits;
  while (!tokens.empty()) {
    const Workspace::Scope scope(workspace_);
    const std::size_t count = std::min(tokens.size(), kStepTokens);
    const Grid residual = run_step(tokens.first(count));
    tokens = tokens.subspan(count);
    if (wanted == Logits::kLast && !tokens.empty()) {
      workspace_.require_finite();
      continue;
    }
    workspace_.set_location(kHeadLocation);
    const std::size_t rows = wanted == Logits::kAll ? count : 1;
    const Grid hidden = head_connector_->read(rows, residual.from_token(count - rows));
    std::vector<float> part =
        workspace_.download(workspace_.apply(head_, rows, hidden), rows * architecture_.vocabulary);
    if (logits.empty()) {
      logits = std::move(part);
    } else {
      logits.insert(logits.end(), part.begin(), part.end());
    }
  }
  return logits;
}

}  // namespace checkpoint::inference
