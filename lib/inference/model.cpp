#include "inference/model.h"

#include <fmt/core.h>

namespace checkpoint::inference {
namespace {

constexpr const char* kEmbedding = "model.embed_tokens";
constexpr const char* kHeadPlace = "the output head";

std::string layer_place(std::size_t number) { return fmt::format("layer {}", number); }

}  // namespace

Model::Model(Workbench& bench, RowReader* table) : bench_(bench), settings_(bench.settings()) {
  for (std::size_t number = 0; number < settings_.layers.size(); ++number) {
    layers_.push_back(make_layer(number));
  }
  if (settings_.ngrams) {
    bench.enter(layer_place(settings_.ngrams->layer));
    ngrams_.emplace(bench, layer_module(settings_.ngrams->layer) + ".ple", *table);
  }
  bench.enter(kHeadPlace);
  last_connection_ = settings_.streams
                         ? make_hyper_connection(bench, "model.hyper_connection_mixer", false)
                         : make_norm_connection(bench, "model.norm");
  head_ = bench.store().matrix(settings_.tied_head ? kEmbedding : "lm_head", settings_.vocabulary,
                               settings_.hidden);
}

Model::Layer Model::make_layer(std::size_t number) {
  bench_.enter(layer_place(number));
  const std::string module = layer_module(number);
  const auto connect = [&](const char* hyper_connection, const char* norm) {
    return settings_.streams ? make_hyper_connection(bench_, module + hyper_connection, true)
                             : make_norm_connection(bench_, module + norm);
  };
  const LayerSettings& kind = settings_.layers[number];
  Layer layer;
  layer.mixer.connection = connect(".attn_hyper_connection", ".input_layernorm");
  layer.mixer.block = kind.is_delta_net
                          ? make_delta_net(bench_, module + ".linear_attn")
                          : make_attention(bench_, module + ".self_attn", kind.window);
  layer.feed_forward.connection = connect(".mlp_hyper_connection", ".post_attention_layernorm");
  layer.feed_forward.block = settings_.experts
                                 ? make_experts(bench_, module + ".mlp", number, experts_used_)
                                 : make_dense(bench_, module + ".mlp");
  return layer;
}

void Model::restart() {
  sequence_.clear();
  bench_.clear_state();
}

Grid Model::embed(std::span<const std::uint32_t> tokens) {
  bench_.enter("the embedding");
  const WeightStore& store = bench_.store();
  const std::string name = std::string(kEmbedding) + ".weight";
  const std::size_t hidden = settings_.hidden;
  const std::size_t streams = settings_.streams ? settings_.streams->count : 1;
  std::vector<float> values;
  for (const std::uint32_t token : tokens) {
    const std::vector<float> row = store.floats(name, hidden, token * hidden);
    if (!all_finite(row)) {
      bench_.fail_not_finite(fmt::format("row {} of {}", token, name),
                             {store.file_at(store.find(name).offset)});
    }
    for (std::size_t i = 0; i < streams; ++i) values.insert(values.end(), row.begin(), row.end());
  }
  return bench_.upload(values, streams * hidden).grouped(hidden);
}

void Model::run_stage(const Stage& stage, const Step& step, Grid residual) {
  const Workbench::Scope scope(bench_);
  const Grid output = stage.block->apply(step, stage.connection->read(step.tokens, residual));
  stage.connection->write(step.tokens, output, residual);
}

Grid Model::run_layers(std::span<const std::uint32_t> tokens, std::size_t length) {
  Step step{.start = sequence_.size(), .tokens = tokens.size(), .length = length};
  const Rope& rope = settings_.rope;
  step.angles = bench_.upload(rope.angles(step.start, step.tokens, 1, length), rope.width());
  sequence_.insert(sequence_.end(), tokens.begin(), tokens.end());
  const Grid residual = embed(tokens);
  for (std::size_t number = 0; number < layers_.size(); ++number) {
    bench_.enter(layer_place(number));
    if (ngrams_ && settings_.ngrams->layer == number) ngrams_->apply(step, sequence_, residual);
    run_stage(layers_[number].mixer, step, residual);
    run_stage(layers_[number].feed_forward, step, residual);
    if (notify_) notify_();
  }
  return residual;
}

std::vector<float> Model::feed(std::span<const std::uint32_t> tokens, Logits wanted) {
  const std::size_t length = sequence_.size() + tokens.size();
  if (length > bench_.capacity()) throw std::logic_error("the sequence outgrew the model's cache");
  std::vector<float> logits;
  while (!tokens.empty()) {
    const Workbench::Scope scope(bench_);
    const std::size_t count = std::min(tokens.size(), kStepTokens);
    const Grid residual = run_layers(tokens.first(count), length);
    tokens = tokens.subspan(count);
    if (wanted == Logits::kLast && !tokens.empty()) {
      bench_.check_watch();
      continue;
    }
    bench_.enter(kHeadPlace);
    const std::size_t rows = wanted == Logits::kAll ? count : 1;
    const Grid hidden = last_connection_->read(rows, residual.from_token(count - rows));
    std::vector<float> part =
        bench_.download(bench_.multiply(head_, rows, hidden), rows * settings_.vocabulary);
    if (logits.empty()) {
      logits = std::move(part);
    } else {
      logits.insert(logits.end(), part.begin(), part.end());
    }
  }
  return logits;
}

}  // namespace checkpoint::inference
