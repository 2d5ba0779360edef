#include "inputs/hub/session.h"

#include <algorithm>
#include <thread>

#include "base/limits.h"
#include "base/text.h"

namespace checkpoint {
namespace {

using Seconds = std::chrono::seconds;

constexpr int kMostRedirects = 20;
constexpr std::size_t kLongestErrorBody = 16 << 10;
constexpr int kMostTries = 6;
constexpr int kMostInvitedTries = 12;  // when the server says how long to wait
// If the Hub has never answered, the cause is more often a setting than a passing fault.
constexpr int kMostFirstTries = 2;
constexpr Seconds kLongestBackOff{8};
// The Hub's rate limits start afresh every five minutes.
constexpr Seconds kLongestWait{330};

bool may_pass(const HttpAnswer& answer) {
  if (answer.is_certificate_fault) return false;
  return answer.status < 300 || answer.status == 408 || answer.status == 429 ||
         answer.status >= 500;
}

// Reads `RateLimit: "resolvers";r=LEFT;t=SECONDS`, or else Retry-After.
std::optional<std::uint64_t> seconds_asked_for(const HttpAnswer& answer) {
  const std::string limit = answer.header("ratelimit");
  std::optional<std::uint64_t> left;
  std::optional<std::uint64_t> reset;
  for (const std::string_view field : split(limit, ';')) {
    const std::string_view text = trimmed(field);
    if (text.starts_with("r=")) left = parse_number(text.substr(2));
    if (text.starts_with("t=")) reset = parse_number(text.substr(2));
  }
  if (answer.status == 429 && left == 0U && reset) return *reset + 1;
  return parse_number(answer.header("retry-after"));
}

}  // namespace

HubSession::HubSession(HubAccess access, Origin origin, const std::atomic<bool>* stop)
    : access_(std::move(access)),
      origin_(std::move(origin)),
      context_(Controls{.stop = stop}),
      client_(access_.http) {}

void HubSession::poll() {
  check_stop(context_);
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Failure(*failure_);
}

void HubSession::give_up(const Failure& failure) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = failure;
  throw Failure(*failure_);
}

HubReply HubSession::send(HttpRequest request) {
  const bool is_head = !request.receive;
  request.headers.emplace_back("Accept-Encoding: identity");
  HubReply reply{request.url};
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    poll();
    HttpRequest hop{reply.url, request.headers, {}, [this] { poll(); }};
    if (!access_.token.empty() && hop.url.has_origin_of(access_.endpoint))
      hop.headers.push_back("Authorization: Bearer " + access_.token);
    reply.body.clear();
    if (!is_head) {
      hop.receive = [&](const HttpAnswer& answer, Bytes bytes) {
        if (answer.status / 100 == 2) return request.receive(answer, bytes);
        reply.body.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
        return reply.body.size() < kLongestErrorBody;
      };
    }
    reply.answer = client_.send(hop);
    if (reply.answer.status != 0) has_answered_ = true;
    if (reply.answer.status / 100 != 3) return reply;
    reply.url = hop.url.follow(reply.answer.header("location"));
    if (!reply.url.is_valid()) refuse_hub_answer(hop.url, "redirects to no web address");
    // A signed address may be valid only for a GET. But a mirror may also send us on to the Hub.
    const bool is_storage = !reply.url.has_origin_of(hop.url) &&
                            reply.url.path().find("/resolve/") == std::string::npos;
    if (is_head && is_storage) return reply;
  }
  refuse_hub_answer(request.url, "redirects without end");
}

void HubSession::wait_or_give_up(const HubReply& reply, std::string_view subject, int failures) {
  const HttpAnswer& answer = reply.answer;
  if (answer.is_certificate_fault) give_up(hub_outage(reply, subject, 1, access_));
  if (!may_pass(answer)) give_up(hub_refusal(reply, origin_, subject, access_));
  if (failures == 0) return;
  const std::optional<std::uint64_t> asked = seconds_asked_for(answer);
  const int most_tries = asked ? kMostInvitedTries : kMostTries;
  if (failures >= (has_answered_ ? most_tries : kMostFirstTries) ||
      asked > static_cast<std::uint64_t>(kLongestWait.count()))
    give_up(hub_outage(reply, subject, failures, access_));
  const Seconds wait =
      asked ? Seconds(*asked) : std::min(kLongestBackOff, Seconds(1 << (failures - 1)));
  for (const auto end = std::chrono::steady_clock::now() + wait;
       std::chrono::steady_clock::now() < end; poll())
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

HubReply HubSession::get(const Url& url, std::string_view subject) {
  for (int failures = 1;; ++failures) {
    std::string body;
    HubReply reply = send({.url = url, .receive = [&](const HttpAnswer& /*answer*/, Bytes bytes) {
                             body.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
                             limit::enforce(body.size(), limit::kJsonBytes,
                                            "the size in bytes of an answer", url.host());
                             return true;
                           }});
    if (reply.answer.status == 200 && reply.answer.fault.empty()) {
      reply.body = std::move(body);
      return reply;
    }
    wait_or_give_up(reply, subject, failures);
  }
}

}  // namespace checkpoint
