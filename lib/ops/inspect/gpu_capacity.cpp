#include "ops/inspect/gpu_capacity.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <span>

#include "base/text.h"
#include "io/platform.h"

namespace checkpoint {
namespace {

constexpr std::chrono::seconds kDriverTimeout{10};

struct Card {
  std::string_view index;
  std::string_view uuid;
  std::string_view name;
  std::uint64_t total_mib = 0;
  std::uint64_t used_mib = 0;
};

// Passes over warnings, and over cards that share the system's RAM and so report "[N/A]".
std::vector<Card> parse_cards(std::string_view text) {
  std::vector<Card> cards;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = split(line, ',');
    if (fields.size() != 5) continue;
    if (const std::optional<std::uint64_t> total = parse_number(trimmed(fields[3]))) {
      cards.push_back({trimmed(fields[0]), trimmed(fields[1]), trimmed(fields[2]), *total,
                       parse_number(trimmed(fields[4])).value_or(0)});
    }
  }
  return cards;
}

bool is_card_listed(const Card& card, std::string_view devices) {
  return std::ranges::any_of(split(devices, ','), [&](std::string_view entry) {
    entry = trimmed(entry);
    return entry == card.index || (entry.starts_with("GPU-") && card.uuid.starts_with(entry));
  });
}

}  // namespace

platform::Capacity gpu_capacity(const Context& context) {
  platform::ProcessOutput output;
  try {
    output =
        platform::run_process({"nvidia-smi", "--query-gpu=index,uuid,name,memory.total,memory.used",
                               "--format=csv,noheader,nounits"},
                              kDriverTimeout, [&] { check_stop(context); });
  } catch (const IoError& error) {
    return {.basis =
                error.error_number() == ENOENT ? "nvidia-smi is not on the PATH" : error.what()};
  }
  if (output.exceeded_limits) return {.basis = "nvidia-smi did not answer"};
  std::vector<Card> cards = parse_cards(output.text);
  if (cards.empty()) {
    const std::string_view text = trimmed(output.text);
    return {.basis = fmt::format("nvidia-smi gave no card's memory: \"{:.200}\"",
                                 printable(text.substr(0, text.find('\n'))))};
  }
  if (const auto devices = platform::environment_variable("CUDA_VISIBLE_DEVICES")) {
    std::erase_if(cards, [&](const Card& card) { return !is_card_listed(card, *devices); });
    if (cards.empty())
      return {.basis = fmt::format("CUDA_VISIBLE_DEVICES=\"{}\" names no whole card", *devices)};
  }
  const Card& card = *std::ranges::max_element(cards, {}, &Card::total_mib);
  return {card.total_mib << 20, fmt::format("GPU {}, {}", card.index, card.name),
          card.used_mib << 20};
}

}  // namespace checkpoint
