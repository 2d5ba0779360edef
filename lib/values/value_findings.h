// Turns the faults of a value scan into findings.
#pragma once

#include <functional>
#include <span>

#include "base/findings.h"
#include "values/value_fault.h"

namespace checkpoint {

// What is known about where faulty values came from.
struct ValueOrigin {
  // From the least to the most that speaks for the values. A NaN is an error in any case.
  enum class Kind {
    kUnknown,
    kInDownload,  // the download has them too, which may be damage
    kMeant,       // the release has them, or they were accepted: zeros are then only a warning
  };

  Kind kind = Kind::kUnknown;

  std::string explanation;
  Fix fix;

  bool operator==(const ValueOrigin&) const = default;
};

// `file` is the one that holds the fault.
using ValueOriginOf = std::function<ValueOrigin(const ValueFault& fault, const std::string& file)>;

// For values that are in a file of a download. `is_published` says that it has met the Hub's hash.
ValueOrigin origin_in_download(bool is_published);

// Adds values.not_finite, values.zeros and values.zero_rows: one finding for each kind and origin.
// They name `folder` as the place of the tensors.
void report_value_faults(Report& report, const Path& folder, const TensorMap& map,
                         std::span<const ValueFault> faults, const ValueOriginOf& origin_of);

}  // namespace checkpoint
