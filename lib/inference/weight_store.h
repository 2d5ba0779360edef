// An FTW directory's tensors by name, read on demand.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "formats/ftw/index.h"
#include "io/files.h"
#include "kernels/matrix.h"

namespace checkpoint::inference {

struct Weight {
  std::string name;  // as messages call it
  kernels::Matrix matrix;
};

// One projection of all the experts of a layer.
struct Bank {
  std::string name;
  kernels::Matrix first;  // expert 0's

  [[nodiscard]] Weight expert(std::uint64_t number) const;
};

// The way a matrix is stored follows from the tensors beside it, so it may differ by layer.
// A tensor that is absent or of another size than asked throws tensor.missing or tensor.mismatch.
class WeightStore final : public kernels::Storage {
 public:
  WeightStore(FileSystem& fs, Path folder);

  void read(std::uint64_t offset, MutableBytes into) const override;

  [[nodiscard]] bool has(const std::string& name) const { return tensors_.contains(name); }
  // The first `rows` rows of the module's weight.
  [[nodiscard]] Weight matrix(const std::string& module, std::size_t rows,
                              std::size_t columns) const;
  [[nodiscard]] Bank bank(std::string_view projection, std::uint64_t layer, std::size_t experts,
                          std::size_t rows, std::size_t columns) const;
  [[nodiscard]] std::vector<float> floats(const std::string& name, std::size_t count,
                                          std::size_t first = 0) const;
  [[nodiscard]] std::vector<std::int64_t> integers(const std::string& name,
                                                   std::size_t count) const;
  // Of the weights outside the expert banks.
  [[nodiscard]] std::uint64_t dense_bytes() const;
  // The file in which the byte at this offset of the stream lies.
  [[nodiscard]] std::string file_at(std::uint64_t offset) const;
  [[nodiscard]] const FtwTensor& find(const std::string& name) const;

 private:
  struct Parts;

  [[nodiscard]] kernels::Matrix assemble(const Parts& parts, std::size_t rows,
                                         std::size_t columns) const;
  [[nodiscard]] std::shared_ptr<FileReader> open_shard(std::size_t shard) const;

  FileSystem& fs_;
  Path folder_;
  FtwIndex index_;
  std::map<std::string, const FtwTensor*> tensors_;
  mutable std::mutex mutex_;
  mutable std::map<std::size_t, std::shared_ptr<FileReader>> open_shards_;
};

}  // namespace checkpoint::inference
