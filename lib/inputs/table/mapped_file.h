// A read-only memory mapping of a whole file. It bypasses ReadOnlyFileSystem: an I/O error in a
// mapping arrives as a signal, so a test could not inject one through that interface anyway.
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
