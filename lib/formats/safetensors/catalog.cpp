#include "formats/safetensors/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/findings.h"
#include "base/limits.h"
#include "io/files.h"

namespace checkpoint {

void require_valid_renames(const Renames& rules) {
  for (const std::string& rule : rules) {
    if (rule.find('=') != std::string::npos) continue;
    fail(code::kUsageInvalid, {.message = fmt::format("--rename: \"{}\" has no equals sign", rule),
                               .fix = "write it as OLD=NEW, or as OLD= to remove a prefix"});
  }
}

std::string apply_renames(const Renames& rules, std::string name) {
  for (const std::string_view rule : rules) {
    const std::string_view from = rule.substr(0, rule.find('='));
    const std::string_view to = rule.substr(std::min(rule.size(), from.size() + 1));
    if (!from.starts_with('.')) {
      if (name.starts_with(from)) name.replace(0, from.size(), to);
      continue;
    }
    for (std::size_t at = 0; (at = name.find(from, at)) != std::string::npos; at += to.size())
      name.replace(at, from.size(), to);
  }
  return name;
}

FileId Catalog::add_file(std::string name) {
  limit::enforce(files_.size() + 1, limit::kFiles, "the number of files", folder_);
  files_.push_back({.name = std::move(name)});
  return static_cast<FileId>(files_.size() - 1);
}

StoredTensor& Catalog::entry_for(std::string_view name, FileId file) {
  if (const auto number = numbers_.find(name)) return tensors_[*number];
  auto* pooled = static_cast<char*>(names_->allocate(name.size() + 1, 1));
  std::ranges::copy(name, pooled);
  const auto number = static_cast<std::uint32_t>(tensors_.size());
  tensors_.push_back({.name = {pooled, name.size()}, .file = file, .number = number});
  numbers_.add(tensors_.back().name, number);
  limit::enforce(tensors_.size() + copies_.size(), limit::kTensors, "the number of tensors",
                 folder_);
  return tensors_.back();
}

void Catalog::assign(std::string_view tensor, FileId file) {
  has_index_ = true;
  StoredTensor& entry = entry_for(tensor, file);
  entry.file = file;
  entry.indexed = true;
}

void Catalog::read_headers() {
  std::vector<Path> paths;
  for (const CatalogFile& file : files_) paths.push_back(folder_ / file.name);
  fs_->prefetch(paths);
  for (FileId file = 0; file < files_.size(); ++file) read_header_of(file);
}

void Catalog::read_header_of(FileId file) {
  ReadOnlyFileSystem& fs = *fs_;
  CatalogFile& record = files_[file];
  const Path path = folder_ / record.name;
  record.info = fs.info(path, Links::kFollow);
  record.fault = absence_of(fs, path, record.info);
  if (record.fault) return;
  Header header = read_header(fs, path, record.info.size);
  record.fault = std::move(header.fault);
  record.data_start = header.data_start;
  record.tensor_count = header.entries.size();
  for (HeaderEntry& entry : header.entries) {
    StoredTensor* stored = &entry_for(entry.name, file);
    if (stored->file != file) stored = &copies_.emplace_back(*stored);
    stored->file = file;
    stored->shape = &*shapes_.insert(std::move(entry.shape)).first;
    stored->dtype = entry.dtype;
    stored->offset = entry.offset;
    stored->bytes = entry.bytes;
  }
}

Catalog Catalog::renamed(const Renames& rules) const {
  Catalog result(*fs_, folder_);
  result.has_index_ = has_index_;
  result.files_ = files_;
  const auto carry_over = [&](StoredTensor tensor, const StoredTensor& entry) {
    result.files_[tensor.file].is_renamed |= entry.name != tensor.name;
    tensor.name = entry.name;
    if (tensor.shape != nullptr) tensor.shape = &*result.shapes_.insert(*tensor.shape).first;
    return tensor;
  };
  for (const StoredTensor& tensor : tensors_) {
    StoredTensor& entry =
        result.entry_for(apply_renames(rules, std::string(tensor.name)), tensor.file);
    if (entry.number != tensor.number) {
      fail(code::kUsageInvalid, {.message = fmt::format("--rename gives {} and {} the same name",
                                                        tensors_[entry.number].name, tensor.name),
                                 .fix = "make the rule's OLD longer"});
    }
    entry = carry_over(tensor, entry);
  }
  for (const StoredTensor& copy : copies_)
    result.copies_.push_back(carry_over(copy, result.tensors_[copy.number]));
  return result;
}

const StoredTensor* Catalog::find(std::string_view name) const {
  const auto number = numbers_.find(name);
  return number ? &tensors_[*number] : nullptr;
}

bool Catalog::may_hide_tensors() const {
  return !has_index_ &&
         std::ranges::any_of(files_, [](const CatalogFile& file) { return file.data_start == 0; });
}

std::optional<FileFault> absence_of(ReadOnlyFileSystem& fs, const Path& path,
                                    const FileInfo& info) {
  if (info.is_file()) return std::nullopt;
  if (info.exists()) {
    return FileFault{code::kFileNotWeights,
                     info.is_directory() ? "a folder, not a file" : "a pipe or device, not a file"};
  }
  if (fs.info(path, Links::kKeep).type != FileType::kLink) {
    return FileFault{code::kFileMissing, "not found"};
  }
  return FileFault{code::kFileBrokenLink,
                   fmt::format("a link to {}, which does not exist", fs.link_target(path))};
}

SourceFile Catalog::source(FileId file) const {
  return {*fs_, folder_ / files_[file].name, files_[file].info};
}

std::string Catalog::read(const StoredTensor& tensor) const {
  return FileReader(*fs_, folder_ / file_of(tensor).name).read_text(tensor.offset, tensor.bytes);
}

}  // namespace checkpoint
