#include "cli/verification_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/json_writer.h"
#include "base/text.h"
#include "cli/render.h"

namespace checkpoint::cli {
namespace {

void print_smoke(Console& console, const SmokeResult& smoke) {
  console.print_info_field("answer",
                           smoke.continuation
                               ? fmt::format("\"{}\"", *smoke.continuation)
                               : fmt::format("tokens {}", fmt::join(smoke.generated_tokens, ",")));
  console.print_info_field(
      "device",
      fmt::format("{} ({}){}", smoke.device == Device::kCuda ? "CUDA" : "CPU", smoke.device_name,
                  smoke.device_reason.empty() ? "" : "; " + smoke.device_reason));
  std::string speed = fmt::format("{}; prompt {:.0f} tokens/s",
                                  duration_text(std::chrono::duration<double>(smoke.seconds)),
                                  smoke.prompt_tokens_per_second);
  if (smoke.decode_tokens_per_second > 0)
    speed += fmt::format(", decoding {:.0f}", smoke.decode_tokens_per_second);
  console.print_info_field("time", speed);
  std::vector<std::string> used = {counted(smoke.layers, "layer")};
  if (smoke.experts_total > 0)
    used.push_back(fmt::format("{} of {}", with_commas(smoke.experts_used),
                               counted(smoke.experts_total, "expert")));
  if (smoke.table_rows_used > 0) used.push_back(counted(smoke.table_rows_used, "table row"));
  console.print_info_field("exercised", joined(used));
  if (smoke.perplexity) {
    console.print_info_field("perplexity",
                             fmt::format("{:.1f} (guessing gives {})", *smoke.perplexity,
                                         with_commas(smoke.vocabulary)));
  }
}

std::string last_line(const Report& report) {
  const auto passed = [&](std::string_view name) {
    return std::ranges::any_of(report.checks, [&](const Check& check) {
      return check.name == name && check.status == CheckStatus::kPassed;
    });
  };
  const auto count = [&](Severity severity) {
    return static_cast<std::uint64_t>(
        std::ranges::count(report.findings, severity, &Finding::severity));
  };
  if (report.status() == Status::kDamaged)
    return "FAILED: " + counted(count(Severity::kError), "error");
  if (!report.ok()) return "NOT VERIFIED: the checks could not be completed";
  const bool read = passed("checksums") || passed("hashes") || passed("source");
  std::string line = read ? "OK: every byte is verified"
                          : "OK as far as checked: the weights' bytes are not verified";
  if (passed("smoke")) line += read ? ", and the model runs" : ", but the model runs";
  const std::uint64_t warnings = count(Severity::kWarning);
  return warnings == 0 ? line : fmt::format("{} ({})", line, counted(warnings, "warning"));
}

JsonOut to_json(const SmokeResult& smoke) {
  return {{"prompt_tokens", smoke.prompt_tokens},
          {"generated_tokens", smoke.generated_tokens},
          {"continuation", smoke.continuation ? JsonOut(*smoke.continuation) : JsonOut()},
          {"device", smoke.device == Device::kCuda ? "cuda" : "cpu"},
          {"device_name", smoke.device_name},
          {"device_reason", text_or_null(smoke.device_reason)},
          {"seconds", smoke.seconds},
          {"prompt_tokens_per_second", smoke.prompt_tokens_per_second},
          {"decode_tokens_per_second", smoke.decode_tokens_per_second},
          {"layers", smoke.layers},
          {"experts_used", smoke.experts_used},
          {"experts_total", smoke.experts_total},
          {"table_rows_used", smoke.table_rows_used},
          {"perplexity", smoke.perplexity ? JsonOut(*smoke.perplexity) : JsonOut()},
          {"vocabulary", smoke.vocabulary}};
}

}  // namespace

void print_verification(Console& console, const VerifyResult& result) {
  if (!result.kind.empty())
    console.print_info(fmt::format("{} ({})", result.path, describe_kind(result.kind)));
  console.print_checks(result.report);
  if (result.smoke) print_smoke(console, *result.smoke);
  console.show_findings(result.report);
  if (!result.report.checks.empty()) console.print_info(last_line(result.report));
}

JsonOut verification_fields(const VerifyResult& result) {
  return {{"path", text_or_null(result.path)},
          {"kind", text_or_null(result.kind)},
          {"smoke", result.smoke ? to_json(*result.smoke) : JsonOut()}};
}

}  // namespace checkpoint::cli
