// Name, type, shape, file and offset of every tensor in a set of safetensors files.
#pragma once

#include <deque>
#include <memory>
#include <memory_resource>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/safetensors/header.h"
#include "io/source_file.h"

namespace checkpoint {

// The rules of --rename, each written OLD=NEW. An OLD that begins with a dot is replaced wherever
// it occurs in a tensor's name, and any other only at its start. Each rule sees the result of those
// before it.
using Renames = std::vector<std::string>;

// Throws usage.invalid for a rule without an equals sign.
void require_valid_renames(const Renames& rules);
std::string apply_renames(const Renames& rules, std::string name);

using FileId = std::uint32_t;

struct CatalogFile {
  std::string name;  // relative to the folder
  FileInfo info;
  std::optional<FileFault> fault;
  std::uint64_t data_start = 0;  // 0 if the header could not be read
  std::size_t tensor_count = 0;  // how many tensors the file's header lists
  bool is_renamed = false;       // the catalog has other names for its tensors than its header
};

struct StoredTensor {
  std::string_view name;
  const Shape* shape = nullptr;  // null if the index lists the tensor but no header has it
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  FileId file = 0;
  std::uint32_t number = 0;  // the position in Catalog::tensors()
  DType dtype = DType::kU8;
  bool indexed = false;
};

// A release can have hundreds of thousands of tensors, so names and shapes are pooled.
class Catalog {
 public:
  Catalog() = default;
  // `fs` must outlive the catalog.
  Catalog(ReadOnlyFileSystem& fs, Path folder) : fs_(&fs), folder_(std::move(folder)) {}

  FileId add_file(std::string name);
  // Records that the index puts `tensor` in `file`. If several files hold the tensor, the copy in
  // that file is the one used.
  void assign(std::string_view tensor, FileId file);
  // Reads each file's header, or records why that cannot be done.
  void read_headers();
  void set_fault(FileId file, FileFault fault) { files_[file].fault = std::move(fault); }

  // Throws usage.invalid if two tensors would get one name.
  [[nodiscard]] Catalog renamed(const Renames& rules) const;

  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] bool has_index() const { return has_index_; }
  [[nodiscard]] const std::vector<CatalogFile>& files() const { return files_; }
  [[nodiscard]] const CatalogFile& file_of(const StoredTensor& tensor) const {
    return files_[tensor.file];
  }
  // One entry for each distinct tensor name.
  [[nodiscard]] const std::deque<StoredTensor>& tensors() const { return tensors_; }
  // Duplicates: tensors with the same name as an entry of `tensors()`, but in another file.
  [[nodiscard]] const std::vector<StoredTensor>& copies() const { return copies_; }
  [[nodiscard]] const StoredTensor* find(std::string_view name) const;
  [[nodiscard]] bool is_readable(const StoredTensor& tensor) const {
    return tensor.shape != nullptr && !file_of(tensor).fault;
  }
  // Whether tensors may exist that the catalog does not know of: there is no index, and some file's
  // header cannot be read.
  [[nodiscard]] bool may_hide_tensors() const;
  [[nodiscard]] SourceFile source(FileId file) const;
  // Reads a whole tensor into memory, so it is meant for small ones.
  [[nodiscard]] std::string read(const StoredTensor& tensor) const;

 private:
  void read_header_of(FileId file);
  StoredTensor& entry_for(std::string_view name, FileId file);

  ReadOnlyFileSystem* fs_ = nullptr;
  Path folder_;
  bool has_index_ = false;
  std::vector<CatalogFile> files_;
  std::unique_ptr<std::pmr::monotonic_buffer_resource> names_ =
      std::make_unique<std::pmr::monotonic_buffer_resource>();
  std::set<Shape> shapes_;
  std::deque<StoredTensor> tensors_;
  std::vector<StoredTensor> copies_;
  NameTable numbers_;
};

// Returns nullopt for a regular file. Otherwise the fault says what `path` is: missing, a broken
// link, a folder, a pipe or a device.
std::optional<FileFault> absence_of(ReadOnlyFileSystem& fs, const Path& path, const FileInfo& info);

}  // namespace checkpoint
