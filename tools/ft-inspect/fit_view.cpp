#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "cli/render.h"
#include "ft-inspect/views.h"

namespace checkpoint::cli {
namespace {

// Smaller shares would only lengthen the line. The JSON has them all.
constexpr std::uint64_t kLeastShownFraction = 200;
constexpr std::size_t kSharesInLine = 3;

std::string label_of(const FitResource& resource) {
  if (resource.name == "gpu") return "GPU memory";
  return resource.name == "ram" ? "RAM" : resource.name;
}

std::string estimate_text(const FitEstimate& fit) {
  if (fit.verdict == "fits") return "yes, by estimate";
  std::vector<std::string> names;
  for (const FitResource& resource : fit.resources) {
    if (resource.status == fit.verdict) names.push_back(label_of(resource));
  }
  const std::string list = joined(names, " and ");
  if (fit.verdict == "short") return "no, by estimate: too little " + list;
  return fmt::format("{} not checked; the rest fits, by estimate", list);
}

std::string verdict_text(const FitEstimate& fit, bool has_faults) {
  if (fit.verdict == "unsupported") return "no, unsupported: " + fit.reason;
  if (fit.resources.empty()) return "not checked: " + fit.reason;
  // The estimate knows only the config, so it holds for a model that is whole.
  const bool would_mislead = has_faults && fit.verdict != "short";
  return (would_mislead ? "not until its faults are fixed. Then: " : "") + estimate_text(fit);
}

std::string standing_of(const FitResource& resource) {
  const std::string needs = "needs about " + byte_size(resource.needed_bytes);
  if (!resource.available_bytes) {
    return fmt::format("{}; not checked: {}{}", needs, resource.basis,
                       resource.name == "gpu" ? " (--vram-gib N asks about any card)" : "");
  }
  const std::uint64_t available = *resource.available_bytes;
  return fmt::format(
      "{}: {} of {} ({})",
      resource.status == "fits" ? "fits" : byte_size(resource.needed_bytes - available) + " short",
      needs, byte_size(available), resource.basis);
}

void show_shares(Console& console, const FitResource& resource) {
  if (resource.shares.size() < 2) return;
  std::vector<std::string> items;
  for (const FitShare& share : resource.shares) {
    if (share.bytes < resource.needed_bytes / kLeastShownFraction) continue;
    std::string name = share.name == "kv_cache" ? "KV cache" : share.name;
    std::ranges::replace(name, '_', ' ');
    items.push_back(fmt::format("{} {}", name == "cuda" ? "CUDA" : name, byte_size(share.bytes)));
    if (items.size() < kSharesInLine) continue;
    console.print_result_field("", joined(items));
    items.clear();
  }
  if (!items.empty()) console.print_result_field("", joined(items));
}

void show_remedies(Console& console, const FitResource& resource) {
  std::map<std::string, std::string, std::greater<>> advised;  // the conversion comes first
  for (const FitRemedy& remedy : resource.remedies) {
    console.print_result_field(
        "", fmt::format("{} saves {}{} ({})", remedy.option, byte_size(remedy.saved_bytes),
                        remedy.suffices ? ", which is enough" : "", remedy.cost));
    if (remedy.advised) advised[remedy.program] += " " + remedy.option;
  }
  // ft-checkpoint's plan gives a smaller figure for --dense fp8: that of the weights alone.
  if (resource.name == "gpu" && !resource.remedies.empty())
    console.print_result_field("", "each saving includes the headroom that it frees");
  std::vector<std::string> steps;
  steps.reserve(advised.size());
  for (const auto& [program, options] : advised) steps.push_back(program + options);
  if (!steps.empty()) {
    console.print_result_field("", "it would fit with: " + joined(steps, ", then "));
  } else if (resource.name == "disk") {
    console.print_result_field("", "free some space, or convert onto another volume");
  } else {
    console.print_result_field("", "no options save enough: it takes a smaller model or release");
  }
}

}  // namespace

void show_fit(Console& console, const FitEstimate& fit, bool has_faults) {
  console.print_result_field("will run", verdict_text(fit, has_faults));
  for (const FitResource& resource : fit.resources) {
    console.print_result_field(label_of(resource), standing_of(resource));
    show_shares(console, resource);
    if (resource.status == "short") show_remedies(console, resource);
    if (resource.name != "gpu" || fit.kv_tokens == 0) continue;
    std::string room = fmt::format("room for {} of KV cache", counted(fit.kv_tokens, "token"));
    if (fit.routed_experts > 0)
      room += ", and for " + describe_experts(fit.cached_experts, fit.routed_experts);
    console.print_result_field("", room);
  }
  for (const std::string& note : fit.notes) console.print_result_field("note", note);
}

}  // namespace checkpoint::cli
