#include "plan/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "io/files.h"

namespace checkpoint {

PlannedTensor as_stored(const StoredTensor& tensor) {
  return {std::string(tensor.name), tensor.dtype, *tensor.shape,
          single_extent(tensor.bytes, Copied{tensor.file, tensor.offset})};
}

void Content::append(std::uint64_t bytes, Extent::Origin origin) {
  if (bytes > 0) extents.push_back({size(), bytes, std::move(origin)});
}

std::set<FileId> Content::sources() const {
  std::set<FileId> files;
  for (const Extent& extent : extents) {
    if (const auto* copied = std::get_if<Copied>(&extent.origin)) {
      files.insert(copied->file);
    } else if (const auto* derived = std::get_if<Derived>(&extent.origin)) {
      for (const OperandRange& operand : derived->operands) files.insert(operand.file);
    }
  }
  return files;
}

void OutputFile::append(RegionKind kind, std::string name, const ContentPtr& content) {
  if (layout.append(kind, std::move(name), content->size())) fills.push_back({content});
}

void Plan::require_sources_unchanged() const {
  for (const SourceFile& source : sources) source.require_unchanged();
}

FileId Plan::add_source(SourceFile source) {
  sources.push_back(std::move(source));
  return static_cast<FileId>(sources.size() - 1);
}

bool Plan::has_remote_source() const {
  return std::ranges::any_of(sources, &SourceFile::is_remote);
}

std::uint64_t Plan::total_bytes() const {
  std::uint64_t bytes = 0;
  for (const OutputFile& file : files) bytes += file.layout.size();
  return bytes;
}

std::set<FileId> sources_of(const std::vector<OutputFile>& files) {
  std::set<FileId> used;
  for (const OutputFile& file : files) {
    for (const Fill& fill : file.fills) {
      if (fill.content) used.merge(fill.content->sources());
    }
  }
  return used;
}

Checksums Plan::blank_checksums() const {
  Checksums checksums{block_bytes};
  for (const OutputFile& file : files) checksums.add_blank(file.layout);
  return checksums;
}

std::string Plan::identity() const {
  std::string facts = fmt::format("{}\n", block_bytes);
  for (const SourceFile& source : sources) {
    facts += fmt::format("{} {}\n", base_name(source.path()), source.version());
  }
  for (const OutputFile& file : files) {
    facts += file.layout.name + '\n';
    for (const Region& region : file.layout.regions) {
      facts += fmt::format("{} {}\n", region.bytes, region.name);
    }
  }
  return hex_digest_of(facts);
}

Plan start_plan(const Catalog& catalog, std::uint64_t block_bytes) {
  Plan plan{.block_bytes = block_bytes};
  for (FileId file = 0; file < catalog.files().size(); ++file)
    plan.add_source(catalog.source(file));
  return plan;
}

std::vector<OutputFile> plan_shards(const FtwIndex& index,
                                    const std::vector<BoundTensor>& tensors) {
  std::map<std::string_view, Fill> next;  // a tensor may go on in the following shard
  for (const BoundTensor& bound : tensors) next[bound.tensor.name] = {bound.tensor.content};
  std::vector<OutputFile> files;
  for (FileLayout& layout : shard_layouts(index)) {
    OutputFile& file = files.emplace_back(OutputFile{std::move(layout)});
    for (const Region& region : file.layout.regions) {
      const auto fill = region.kind == RegionKind::kTensor ? next.find(region.name) : next.end();
      file.fills.push_back(fill == next.end() ? Fill() : fill->second);
      if (fill != next.end()) fill->second.skip += region.bytes;
    }
  }
  return files;
}

OutputFile plan_copy(ReadOnlyFileSystem& fs, Plan& plan, const Path& folder,
                     const ListedFile& file) {
  const Path path = folder / file.name;
  const bool marked = file.name.ends_with(".json") && has_byte_order_mark(fs, path);
  const std::uint64_t skip = marked ? kByteOrderMark.size() : 0;
  OutputFile copy{{file.name, FileRole::kCopy}};
  copy.append(
      RegionKind::kContent, "",
      single_extent(file.info.size - skip, Copied{plan.add_source({fs, path, file.info}), skip}));
  return copy;
}

}  // namespace checkpoint
