// Turns the faults of a value scan into findings.
#pragma once

#include <functional>
#include <span>

#include "base/findings.h"
#include "values/value_fault.h"

namespace checkpoint {

// What is known about where faulty values came from.
struct ValueOrigin {
  // Whether the download has the same values. Zeros are then only a warning, since its maker may
  // have meant them; a NaN is an error either way.
  bool is_as_downloaded = false;
  std::string explanation;
  std::string fix;

  bool operator==(const ValueOrigin&) const = default;
};

// `file` is the one that holds the fault.
using ValueOriginOf = std::function<ValueOrigin(const ValueFault& fault, const std::string& file)>;

// Adds values.not_finite, values.zeros and values.zero_rows: one finding for each kind and origin.
void report_value_faults(Report& report, const TensorMap& map, std::span<const ValueFault> faults,
                         const ValueOriginOf& origin_of);

}  // namespace checkpoint
