// Whether FreeToken could serve a model on a machine. All figures are estimates: they follow the
// engine's accounting at its default settings, and the engine is not run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace checkpoint {

// What is not given is asked of this machine: for the GPU, by running nvidia-smi.
struct FitOptions {
  std::optional<std::uint64_t> vram_bytes{};  // the card's whole memory
  std::optional<std::uint64_t> ram_bytes{};
};

struct FitShare {
  std::string name;  // listed in docs/fit.md
  std::uint64_t bytes = 0;
};

// A way to need less of a resource that falls short.
struct FitRemedy {
  std::string option;   // such as "--dense fp8" or "hf://"
  std::string program;  // that takes it: "ft serve" or "ft-checkpoint"
  std::string cost;     // what is given up
  std::uint64_t saved_bytes = 0;
  bool suffices = false;  // by itself
  // One of a set that suffices together, and has none to spare. No remedy is, if no set suffices.
  bool advised = false;
};

struct FitResource {
  std::string name;    // "gpu", "ram" or "disk"
  std::string status;  // "fits", "short" or "not_checked"
  std::uint64_t needed_bytes = 0;
  std::optional<std::uint64_t> available_bytes;
  std::string basis;             // where `available_bytes` comes from, or why it is unknown
  std::vector<FitShare> shares;  // they add up to `needed_bytes`
  std::vector<FitRemedy> remedies;
};

struct FitEstimate {
  // "unsupported"; else "short" if any resource is, "not_checked" if any is, or "fits".
  std::string verdict;
  std::string reason;                  // why there are no `resources`
  std::vector<FitResource> resources;  // without "disk" for a model that is converted already
  // How the engine would divide the GPU's memory. Both are 0 unless that fits.
  std::uint64_t kv_tokens = 0;
  std::uint64_t cached_experts = 0;
  std::uint64_t routed_experts = 0;  // of all layers
  std::vector<std::string> notes;
};

}  // namespace checkpoint
