// A whole file in memory, read-only. ReadOnlyFileSystem has no such call, since a fault in a
// mapping is a signal that no test could inject.
#pragma once

#include "plan/plan.h"

namespace checkpoint {

class MappedFile {
 public:
  // Throws io.changed if the file no longer has the size that it was listed with.
  explicit MappedFile(const SourceFile& source);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] Bytes bytes() const { return {static_cast<const std::byte*>(address_), size_}; }

 private:
  std::size_t size_;
  void* address_ = nullptr;
};

}  // namespace checkpoint
