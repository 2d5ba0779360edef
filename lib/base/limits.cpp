#include "base/limits.h"

#include <fmt/format.h>

#include "base/findings.h"
#include "base/text.h"

namespace checkpoint::limit {

void enforce(std::uint64_t value, std::uint64_t most, std::string_view what,
             std::string_view where) {
  if (value <= most) return;
  fail(code::kLimitExceeded,
       {.message = fmt::format("{}: {} is {}, past the limit of {}", where, what,
                               with_commas(value), with_commas(most)),
        .details = {"No real model comes near this limit, so the input is probably damaged."},
        .files = {std::string(where)},
        .fix = "restore the file from where it came"});
}

}  // namespace checkpoint::limit
