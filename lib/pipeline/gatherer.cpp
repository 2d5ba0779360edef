#include "pipeline/gatherer.h"

#include <algorithm>

namespace checkpoint {

void append_blocks(std::vector<Block>& blocks, std::size_t file, std::uint64_t file_bytes,
                   std::uint64_t block_bytes) {
  for (std::uint64_t offset = 0; offset < file_bytes; offset += block_bytes) {
    blocks.push_back(
        {file, offset / block_bytes, offset, std::min(block_bytes, file_bytes - offset)});
  }
}

Gatherer::Gatherer(FileSystem& fs, const Plan& plan)
    : plan_(plan), reader_(fs, plan.sources, plan.block_bytes), block_(plan.block_bytes) {}

Bytes Gatherer::gather(const Block& block) {
  const OutputFile& file = plan_.files[block.file];
  const MutableBytes bytes = block_.bytes().first(block.bytes);
  requests_.clear();
  pending_.clear();
  for (const Segment& segment : segments_of(file.layout, block.offset, block.bytes)) {
    const Fill& fill = file.fills[segment.region];
    const MutableBytes out = bytes.subspan(segment.offset - block.offset, segment.bytes);
    if (fill.content) {
      collect(*fill.content,
              fill.skip + segment.offset - file.layout.regions[segment.region].offset, out);
    } else {
      std::ranges::fill(out, std::byte{0});
    }
  }
  request_operands();
  reader_.read(requests_);
  for (const Pending& pending : pending_) apply(pending);
  return bytes;
}

void Gatherer::collect(const Content& content, std::uint64_t offset, MutableBytes out) {
  for (auto extent = std::ranges::upper_bound(content.extents, offset, {}, &Extent::end);
       !out.empty(); ++extent) {
    const std::uint64_t skip = offset - extent->offset;
    const MutableBytes part = out.first(std::min(out.size(), extent->bytes - skip));
    if (const auto* copied = std::get_if<Copied>(&extent->origin)) {
      requests_.push_back({copied->file, copied->offset + skip, part});
    } else if (const auto* derived = std::get_if<Derived>(&extent->origin)) {
      defer(*derived, extent->bytes, skip, part);
    } else if (const auto* literal = std::get_if<std::string>(&extent->origin)) {
      std::ranges::copy(bytes_of(*literal).subspan(skip, part.size()), part.begin());
    } else {
      std::ranges::fill(part, std::byte{0});
    }
    offset += part.size();
    out = out.subspan(part.size());
  }
}

void Gatherer::defer(const Derived& derived, std::uint64_t total_bytes, std::uint64_t skip,
                     MutableBytes out) {
  const std::uint64_t unit_bytes = derived.transform->unit_elements * byte_width(derived.type);
  const std::uint64_t first = skip / unit_bytes;
  const std::uint64_t units = divide_up(skip + out.size(), unit_bytes) - first;
  Pending pending{&derived, first, units, unit_bytes, skip % unit_bytes, out, derived.operands};
  for (OperandRange& range : pending.ranges) {
    if (range.whole) continue;
    const std::uint64_t per_unit = range.bytes / (total_bytes / unit_bytes);
    range.offset += first * per_unit;
    range.bytes = units * per_unit;
  }
  pending_.push_back(std::move(pending));
}

void Gatherer::request_operands() {
  std::size_t needed = 0;
  for (const Pending& pending : pending_) {
    for (const OperandRange& range : pending.ranges) needed += range.bytes;
  }
  if (operands_.size() < needed) operands_ = std::vector<std::byte>(needed);
  MutableBytes room = operands_;
  for (Pending& pending : pending_) {
    for (const OperandRange& range : pending.ranges) {
      if (range.bytes > 0) requests_.push_back({range.file, range.offset, room.first(range.bytes)});
      pending.operands.push_back({range.type, room.first(range.bytes)});
      room = room.subspan(range.bytes);
    }
  }
}

void Gatherer::apply(const Pending& pending) {
  TransformCall call{pending.operands, pending.first_unit, pending.units, pending.derived->type,
                     pending.out};
  const std::size_t bytes = pending.units * pending.unit_bytes;
  if (bytes == pending.out.size()) {
    pending.derived->transform->apply(call);
    return;
  }
  // The block begins or ends inside a unit.
  if (whole_units_.size() < bytes) whole_units_ = std::vector<std::byte>(bytes);
  call.out = MutableBytes(whole_units_).first(bytes);
  pending.derived->transform->apply(call);
  std::ranges::copy(call.out.subspan(pending.skip, pending.out.size()), pending.out.begin());
}

}  // namespace checkpoint
