// Requests to the Hub as its own client makes them: with the token, following redirects, and trying
// again after what may pass.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "base/findings.h"
#include "commands/hub_address.h"
#include "inputs/hub/environment.h"

namespace checkpoint {

// What the Hub's error answers mean to a user.

// The last answer to a request, after any redirects.
struct HubReply {
  Url url;
  HttpAnswer answer;
  std::string body;  // of an error, cut short
};

// For a reply that no retry would change. `subject` is what was asked for.
Failure hub_refusal(const HubReply& reply, const Origin& origin, std::string_view subject,
                    const HubAccess& access);

// For the last of `tries` that all failed.
Failure hub_outage(const HubReply& reply, std::string_view subject, int tries,
                   const HubAccess& access);

// Throws hub.bad_answer. `cause` completes "the host ...".
[[noreturn]] void refuse_hub_answer(const Url& from, std::string_view cause);

// Safe to share between threads. Once one of them has given up, all the others do too.
class HubSession {
 public:
  // `stop` is Controls::stop.
  HubSession(HubAccess access, Origin origin, const std::atomic<bool>* stop);

  [[nodiscard]] const HubAccess& access() const { return access_; }

  // One try. `request.receive` sees only the body of a success. A HEAD that is redirected to
  // a storage host ends there, and its reply has that address.
  HubReply send(HttpRequest request);

  // For a reply that did not give what was wanted: waits before the next try, or throws if there is
  // to be none. `failures` counts the tries in a row that brought nothing.
  void wait_or_give_up(const HubReply& reply, std::string_view subject, int failures);

  // Gets a whole answer of the Hub's API into `body`.
  HubReply get(const Url& url, std::string_view subject);

 private:
  void poll();
  [[noreturn]] void give_up(const Failure& failure);

  HubAccess access_;
  Origin origin_;
  Context context_;
  HttpClient client_;
  std::atomic<bool> has_answered_ = false;
  std::mutex mutex_;
  std::optional<Failure> failure_;
};

}  // namespace checkpoint
