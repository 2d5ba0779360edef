// Checks the values that a conversion writes, as it writes them.
#pragma once

#include "ops/convert/conversion.h"
#include "pipeline/writer.h"
#include "plan/tables/table_files.h"
#include "values/value_scan.h"

namespace checkpoint {

class ValueGuard {
 public:
  // All arguments must outlive the guard. `allow` is ConvertOptions::allow.
  ValueGuard(FileSystem& fs, const Path& output, const Download& download,
             const Conversion& conversion, const std::vector<std::string>& allow);

  // For WriteOptions::inspect. Unless they are allowed, throws at the first NaN or infinity: there
  // is no use in writing the rest of a large model.
  bool inspect(const Block& block, Bytes so_far, std::size_t from);
  // Adds the check "values", once `writer` has written every block. Returns whether it passed.
  bool finish(const Writer& writer, const Controls& controls, Report& report);

 private:
  TensorMap map_outputs(FileSystem& fs, const Path& output) const;
  // "TENSOR in FILE" for the source tensors that the byte at this offset is made from.
  [[nodiscard]] std::string sources_of(const ValueFault& fault) const;
  void report_faults(std::vector<ValueFault> faults, Report& report) const;

  const Download& download_;
  const Conversion& conversion_;
  const std::vector<std::string>& allow_;
  std::vector<TableTensor> tables_;
  TensorMap map_;
  ValueScan scan_;
};

}  // namespace checkpoint
