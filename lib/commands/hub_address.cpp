#include "commands/hub_address.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/findings.h"
#include "base/regex.h"
#include "base/text.h"
#include "io/url.h"

namespace checkpoint {
namespace {

constexpr std::string_view kHubScheme = "hf://";

// The address itself is not repeated: a pasted one may hold a password or a signature.
[[noreturn]] void refuse_address(std::string_view cause) {
  fail(
      code::kUsageInvalid,
      {.message = fmt::format("that is not the address of a model on the Hub: {}", cause),
       .fix = "write hf://org/name or hf://org/name@revision; for a mirror, also set HF_ENDPOINT"});
}

Origin origin_of_page(std::string_view typed) {
  const Url url(typed);
  const std::string host = lowercase(url.host());
  if (host != "huggingface.co" && host != "www.huggingface.co" && host != "hf.co")
    refuse_address("its host is not huggingface.co");
  const std::string& path = url.path();
  std::vector<std::string_view> steps = split(path, '/');
  std::erase(steps, "");
  if (steps.size() < 2) refuse_address("it names no repository");
  if (steps[0] == "datasets" || steps[0] == "spaces") refuse_address("it is a data set or a space");
  Origin origin{fmt::format("{}/{}", steps[0], steps[1])};
  if (steps.size() < 4) return origin;
  if (steps[2] == "discussions") {
    origin.revision = fmt::format("refs/pr/{}", steps[3]);
  } else if (steps[2] == "tree" || steps[2] == "blob" || steps[2] == "resolve" ||
             steps[2] == "commit") {
    origin.revision = percent_decoded(steps[3]);
  }
  return origin;
}

Origin origin_after_scheme(std::string_view rest) {
  if (rest.find_first_of("?#:") != std::string_view::npos)
    refuse_address("it has a query or a password, and a token belongs in HF_TOKEN");
  while (rest.ends_with('/')) rest.remove_suffix(1);
  const std::size_t at = rest.find('@');
  std::string_view repository = rest.substr(0, at);
  if (repository.starts_with("models/") && std::ranges::count(repository, '/') == 2)
    repository.remove_prefix(repository.find('/') + 1);
  if (at == std::string_view::npos) return {std::string(repository)};
  if (at + 1 == rest.size()) refuse_address("no revision follows the @");
  return {std::string(repository), percent_decoded(rest.substr(at + 1))};
}

}  // namespace

bool is_hub_address(std::string_view typed) {
  return typed.starts_with(kHubScheme) || typed.starts_with("https://") ||
         typed.starts_with("http://");
}

Origin parse_hub_address(std::string_view typed) {
  Origin origin = typed.starts_with(kHubScheme)
                      ? origin_after_scheme(typed.substr(kHubScheme.size()))
                      : origin_of_page(typed);
  if (!Regex(R"(\w[\w.-]*/\w[\w.-]*\z)", "").matches_start(origin.repository))
    refuse_address("it must have an owner and a name, with one slash between them");
  if (origin.revision.starts_with('.')) refuse_address("no revision begins with a dot");
  return origin;
}

std::string hub_address(const Origin& origin) {
  return fmt::format("{}{}{}{}", kHubScheme, origin.repository, origin.revision.empty() ? "" : "@",
                     origin.revision);
}

bool is_commit(std::string_view revision) { return is_hex(revision, 40); }

std::string short_revision(std::string_view revision) {
  constexpr std::size_t kShownDigits = 8;
  return std::string(is_commit(revision) ? revision.substr(0, kShownDigits) : revision);
}

std::string short_address(std::string_view path) {
  std::string shown(path);
  const std::size_t mark = path.find('@');
  if (!is_hub_address(path) || mark == std::string_view::npos) return shown;
  const std::string_view revision = split(path.substr(mark + 1), '/').front();
  return shown.replace(mark + 1, revision.size(), short_revision(revision));
}

}  // namespace checkpoint
