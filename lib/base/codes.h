// What a finding's code decides: its severity, the exit code and the cause. codes.inc has the list.
#pragma once

#include <array>
#include <string_view>

#include "checkpoint/report.h"

namespace checkpoint {

// What caused a finding. Callers use it to tell a bad input from a failure of the machine.
enum class Cause {
  kInput,        // the files or the command line
  kUnsupported,  // input that may be fine, but that these tools or the engine do not handle
  kEnvironment,  // the disk, the machine or a signal; the input may well be fine
};

struct Code {
  std::string_view name;
  Severity severity;
  Status status;
  Cause cause = Cause::kInput;

  bool operator==(const Code&) const = default;
};

namespace code {

constexpr Code damage(std::string_view name) { return {name, Severity::kError, Status::kDamaged}; }
constexpr Code usage(std::string_view name) { return {name, Severity::kError, Status::kUsage}; }
constexpr Code unable(std::string_view name) { return {name, Severity::kError, Status::kUnable}; }
constexpr Code unsupported(std::string_view name) {
  return {name, Severity::kError, Status::kUnable, Cause::kUnsupported};
}
constexpr Code environment(std::string_view name) {
  return {name, Severity::kError, Status::kUnable, Cause::kEnvironment};
}
constexpr Code interrupt(std::string_view name) {
  return {name, Severity::kError, Status::kInterrupted, Cause::kEnvironment};
}
constexpr Code warning(std::string_view name) { return {name, Severity::kWarning, Status::kGood}; }
constexpr Code note(std::string_view name) { return {name, Severity::kNote, Status::kGood}; }

#define CODE(constant, kind, name) inline constexpr Code constant = kind(name);
#include "base/codes.inc"
#undef CODE

// For looking a code up by its name.
inline constexpr auto kAll = std::to_array<Code>({
#define CODE(constant, kind, name) constant,
#include "base/codes.inc"
#undef CODE
});

}  // namespace code
}  // namespace checkpoint
