// Running a model from its FTW directory alone, to prove that it is servable.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace checkpoint {

enum class Device { kAuto, kCuda, kCpu };

struct SmokeOptions {
  std::string prompt = "The capital of France is";
  std::vector<std::uint32_t> tokens;  // if any, they replace the prompt and need no tokenizer
  std::uint32_t max_tokens = 8;       // how many to generate; 0 runs only the prompt
  std::string expect;                 // if any, the words that the continuation must begin with
  std::string logits_path;            // if any, a safetensors file to write
  Device device = Device::kAuto;
  unsigned threads = 0;                                     // 0 for one per processor
  std::uint64_t gpu_buffer_bytes = std::uint64_t{2} << 30;  // the most weights on the GPU at once
};

struct SmokeResult {
  std::vector<std::uint32_t> prompt_tokens;
  std::vector<std::uint32_t> generated_tokens;
  std::optional<std::string> continuation;  // absent without a tokenizer

  Device device = Device::kCpu;  // that really ran: never kAuto
  std::string device_name;       // "AVX-512, 2 threads", or the GPU's name
  std::string device_reason;     // why kAuto fell back to the CPU; otherwise empty

  double seconds = 0;  // all of it, with loading and the perplexity
  double prompt_tokens_per_second = 0;
  double decode_tokens_per_second = 0;  // 0 if no generated token was fed back

  std::uint64_t layers = 0;
  std::uint64_t experts_used = 0;  // distinct ones, over all layers
  std::uint64_t experts_total = 0;
  std::uint64_t table_rows_used = 0;  // distinct rows of the PLE table

  std::optional<double> perplexity;  // of a built-in text; absent without a tokenizer
  std::uint64_t vocabulary = 0;      // which is the perplexity of guessing
};

}  // namespace checkpoint
