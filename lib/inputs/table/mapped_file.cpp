#include "inputs/table/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "io/files.h"

namespace checkpoint {

MappedFile::MappedFile(const SourceFile& source) : size_(source.info().size) {
  const int descriptor = ::open(source.path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw IoError(errno, "open", source.path());
  const bool same_size = ::lseek(descriptor, 0, SEEK_END) == static_cast<off_t>(size_);
  if (same_size) address_ = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor, 0);
  const int error = errno;
  ::close(descriptor);
  if (!same_size) fail_changed(source.path());
  if (address_ == MAP_FAILED) throw IoError(error, "map", source.path());
  // Rows are chosen by a hash, so reading ahead would only fill the page cache.
  ::madvise(address_, size_, MADV_RANDOM);
}

MappedFile::~MappedFile() { ::munmap(address_, size_); }

}  // namespace checkpoint
