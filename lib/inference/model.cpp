#include "inference/model.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "inference/blocks/rope.h"

namespace checkpoint::inference {
namespace {

constexpr const char* kHeadLocation = "the output head";

std::string layer_location(std::size_t number) { return fmt::format("layer {}", number); }

}  // namespace

Model::Model(const Architecture& architecture, Workspace& workspace, Tables tables)
    : architecture_(architecture),
      workspace_(workspace),
      state_{workspace, architecture},
      embedding_norm_(workspace.load(architecture.embedding_norm)) {
  tokens_.reserve(workspace.capacity());
  for (const Layer& layer : architecture.layers) {
    workspace.set_location(layer_location(layers_.size()));
    layers_.push_back(load_layer(layer, tables));
  }
  workspace.set_location(kHeadLocation);
  head_connector_ = load_connector(architecture.head_connection);
  head_ =
      workspace.load(architecture.head.tied ? architecture.embedding : architecture.head.linear);
}

std::unique_ptr<Connector> Model::load_connector(const Connection& connection) {
  return std::visit([&](const auto& kind) { return make_connector(state_, kind); }, connection);
}

Model::LoadedLayer Model::load_layer(const Layer& layer, Tables tables) {
  const auto load_block = [&](const auto& kind) { return make_block(state_, kind); };
  LoadedLayer loaded;
  if (layer.ngram_embedding) {
    loaded.ngrams = std::make_unique<NgramBlock>(state_, *layer.ngram_embedding, *tables.ple);
  }
  if (layer.engram)
    loaded.engram = std::make_unique<EngramBlock>(state_, *layer.engram, *tables.engram);
  if (layer.output_scale) loaded.output_scale = workspace_.read(*layer.output_scale).front();
  loaded.mixer.connector = load_connector(layer.mixer_connection);
  loaded.mixer.block = std::visit(load_block, layer.mixer);
  loaded.feed_forward.connector = load_connector(layer.feed_forward_connection);
  loaded.feed_forward.block = std::visit(load_block, layer.feed_forward);
  return loaded;
}

std::size_t Model::table_rows_used() const {
  std::size_t rows = 0;
  for (const LoadedLayer& layer : layers_) {
    if (layer.ngrams) rows += layer.ngrams->rows_used();
    if (layer.engram) rows += layer.engram->rows_used();
  }
  return rows;
}

std::size_t Model::residual_width() const {
  return architecture_.streams * (architecture_.hidden + 1);
}

Grid Model::embed(const Step& step) {
  workspace_.set_location("the embedding");
  const std::size_t hidden = architecture_.hidden;
  const std::size_t streams = architecture_.streams;
  // Rows start on a cache line.
  const std::size_t stride = round_up(residual_width(), 16);
  std::vector<float> values(step.tokens * stride);
  std::span<float> rest = values;
  for (const std::span<const std::uint32_t> history : step.histories()) {
    std::vector<float> row =
        workspace_.read_row(architecture_.embedding.weight_name(), history.back());
    for (float& value : row) value *= architecture_.embedding_scale;
    for (std::size_t stream = 0; stream < streams; ++stream)
      std::ranges::copy(row, &rest[stream * hidden]);
    rest[streams * hidden] = 1;  // the first connection's shares: all of stream 0
    rest = rest.subspan(stride);
  }
  const Grid residual = workspace_.upload(values, stride).grouped(hidden);
  if (embedding_norm_)
    workspace_.normalize(*embedding_norm_, {step.tokens, streams, hidden}, residual, residual);
  return residual;
}

void Model::run_block(const ConnectedBlock& connected, const Step& step, Grid residual) {
  const Workspace::Scope scope(workspace_);
  const Grid input = connected.connector->read(step.tokens, residual);
  connected.connector->write(step.tokens, connected.block->apply(step, input), residual);
}

Grid Model::run_layers(Step& step) {
  for (const Rope& rope : state_.ropes) {
    std::vector<float> angles;
    for (const Chunk& chunk : step.chunks) {
      std::ranges::copy(rope_angles(rope, {.first = chunk.start, .count = chunk.tokens}),
                        std::back_inserter(angles));
    }
    step.angles.push_back(workspace_.upload(angles, rope.width));
  }
  const Grid residual = embed(step);
  for (std::size_t number = 0; number < layers_.size(); ++number) {
    const LoadedLayer& layer = layers_[number];
    workspace_.set_location(layer_location(number));
    if (layer.ngrams) layer.ngrams->apply(step, residual);
    if (layer.engram) layer.engram->apply(step, residual);
    run_block(layer.mixer, step, residual);
    run_block(layer.feed_forward, step, residual);
    if (layer.output_scale)
      workspace_.scale({step.tokens, 1, architecture_.hidden}, residual, *layer.output_scale);
    if (notify_) notify_();
  }
  return residual;
}

void Model::run_step(Step step, std::span<const Rows> wanted, std::vector<float>& logits) {
  const Workspace::Scope scope(workspace_);
  const Grid residual = run_layers(step);
  if (wanted.empty()) return workspace_.require_finite();

  workspace_.set_location(kHeadLocation);
  const Grid kept =
      workspace_.scratch(step.tokens, residual.token_stride).grouped(architecture_.hidden);
  std::size_t count = 0;
  for (const Rows& rows : wanted) {
    workspace_.copy({rows.count, 1, residual_width()}, residual.from_token(rows.first),
                    kept.from_token(count));
    count += rows.count;
  }
  std::vector<float> part =
      workspace_.download(workspace_.apply(head_, count, head_connector_->read(count, kept)),
                          count * architecture_.vocabulary);
  if (const std::optional<float> cap = architecture_.head.soft_cap) {
    for (float& logit : part) logit = *cap * std::tanh(architecture_.head.scale * logit / *cap);
  }
  if (logits.empty()) {
    logits = std::move(part);
  } else {
    logits.insert(logits.end(), part.begin(), part.end());
  }
}

std::vector<float> Model::feed(std::span<const Feed> feeds) {
  std::vector<float> logits;
  Step step;
  std::vector<Rows> wanted;
  for (const Feed& feed : feeds) {
    if (tokens_.size() + feed.tokens.size() > workspace_.capacity())
      throw std::logic_error("the sequences outgrew the model's cache");
    if (feed.begins_sequence) slot_ = tokens_.size();
    for (std::span<const std::uint32_t> rest = feed.tokens; !rest.empty();) {
      if (step.tokens == kStepTokens)
        run_step(std::exchange(step, {}), std::exchange(wanted, {}), logits);
      const std::size_t start = tokens_.size() - slot_;
      const std::size_t count = std::min(rest.size(), kStepTokens - step.tokens);
      std::ranges::copy(rest.first(count), std::back_inserter(tokens_));
      rest = rest.subspan(count);
      step.chunks.push_back({step.tokens, start, count, slot_, std::span(tokens_).subspan(slot_)});
      if (feed.wanted == Logits::kAll) wanted.push_back({step.tokens, count});
      step.tokens += count;
    }
    if (feed.wanted == Logits::kLast) wanted.push_back({step.tokens - 1, 1});
  }
  run_step(std::move(step), wanted, logits);
  return logits;
}

}  // namespace checkpoint::inference
