#include "inputs/hub/refusals.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/text.h"

namespace checkpoint {
namespace {

constexpr std::size_t kLongestRemark = 300;

// The Hub says it in a header, mirrors in JSON, and storage services in XML.
std::string remark_in(const HubReply& reply) {
  std::string remark = reply.answer.header("x-error-message");
  if (!remark.empty()) return remark;
  input_fault([&] { remark = Json::parse(reply.body, "")["error"].text(); });
  constexpr std::string_view kTag = "<Message>";
  if (const std::size_t tag = reply.body.find(kTag); remark.empty() && tag != std::string::npos) {
    const std::size_t start = tag + kTag.size();
    remark = reply.body.substr(start, reply.body.find('<', start) - start);
  }
  return remark;
}

// A server may repeat what it was sent, so words that could be the token or a signed address are
// left out.
std::string without_secrets(std::string_view text, const std::string& token) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    const bool is_secret = word.find('=') != std::string_view::npos ||
                           (!token.empty() && word.find(token) != std::string_view::npos);
    words.emplace_back(is_secret ? "[...]" : word);
  }
  return joined(words, " ").substr(0, kLongestRemark);
}

std::vector<std::string> server_details(const HubReply& reply, const HubAccess& access) {
  std::vector<std::string> details;
  if (const std::string remark = remark_in(reply); !remark.empty())
    details.push_back("It said: " + without_secrets(remark, access.token));
  if (const std::string id = reply.answer.header("x-request-id"); !id.empty())
    details.push_back("Request id: " + id.substr(0, kLongestRemark));
  return details;
}

}  // namespace

Failure hub_refusal(const HubReply& reply, const Origin& origin, std::string_view subject,
                    const HubAccess& access) {
  const int status = reply.answer.status;
  const std::string& host = reply.url.host();
  const std::string& repository = origin.repository;
  const std::string error = reply.answer.header("x-error-code") + remark_in(reply);
  const auto says = [&](std::string_view part) { return error.find(part) != std::string::npos; };
  const bool is_hub = reply.url.has_origin_of(access.endpoint);
  const auto failure = [&](const Code& code, std::string message, std::string fix) {
    Wording wording{std::move(message), server_details(reply, access), {}, std::move(fix)};
    if (is_hub && (status == 401 || status == 403)) {
      wording.details.push_back(
          access.token.empty() ? "No token was sent."
                               : fmt::format("The token in {} was sent.", access.token_origin));
    }
    return Failure(code, std::move(wording));
  };
  if (is_hub && says("GatedRepo")) {
    return failure(code::kHubDenied, fmt::format("{} on {} is gated", repository, host),
                   "accept its terms on its web page, and set HF_TOKEN to a token of that account");
  }
  if (is_hub && status == 401 && !access.token.empty() && says("Invalid credentials")) {
    return failure(code::kHubDenied, fmt::format("{} does not accept the token", host),
                   "set HF_TOKEN to a valid one, or run: hf auth login");
  }
  if (is_hub && says("RevisionNotFound")) {
    return failure(code::kPathNotFound,
                   fmt::format("{} on {} has no revision {}", repository, host, origin.revision),
                   "name a branch, a tag or a whole commit hash");
  }
  if (is_hub && subject == repository && (status == 401 || status == 404)) {
    return failure(code::kPathNotFound,
                   fmt::format("{} is not on {}, or is private", hub_address(origin), host),
                   "check the spelling; for a private model, set HF_TOKEN");
  }
  const std::string message = fmt::format("{} answered {} for {}", host, status, subject);
  if (status != 401 && status != 403)
    return failure(code::kHubBadAnswer, message, "try again later, or set HF_ENDPOINT to a mirror");
  return failure(code::kHubDenied, message,
                 is_hub ? "set HF_TOKEN to a token that may read the model"
                        : "check that your firewall or proxy lets that host through");
}

Failure hub_outage(const HubReply& reply, std::string_view subject, int tries,
                   const HubAccess& access) {
  const HttpAnswer& answer = reply.answer;
  const std::string cause =
      answer.fault.empty() ? fmt::format("it answered {}", answer.status) : answer.fault;
  Wording wording{
      .message = fmt::format("cannot get {} from {}{}: {}", subject, reply.url.host(),
                             tries > 1 ? fmt::format(" in {} tries", tries) : "", cause),
      .details = server_details(reply, access),
      .fix = "check the network and any proxy, then run the same command again"};
  if (answer.is_certificate_fault)
    wording.fix = "set SSL_CERT_FILE to the certificates that vouch for that host or your proxy";
  if (answer.status == 429)
    wording.fix = "wait, or set HF_TOKEN for a higher rate limit, then run the same command again";
  return {code::kHubUnreachable, std::move(wording)};
}

void refuse_hub_answer(const Url& from, std::string_view cause) {
  fail(code::kHubBadAnswer, {.message = fmt::format("{} {}", from.host(), cause),
                             .fix = "check HF_ENDPOINT and any proxy, or try again later"});
}

}  // namespace checkpoint
