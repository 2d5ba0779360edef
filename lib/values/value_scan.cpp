#include "values/value_scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "values/non_finite.h"

namespace checkpoint {
namespace {

// For one tensor in one call. It bounds the memory that a table full of unused rows can take.
constexpr std::size_t kMaxInnerRuns = 2;

std::uint64_t end_in_file(const TensorPart* part) { return part->file_offset + part->bytes; }

std::uint64_t value_bytes(const MappedTensor& tensor) {
  return std::max<std::uint64_t>(1, byte_width(tensor.type));
}

}  // namespace

ValueScan::ValueScan(const TensorMap& map) : map_(map) {
  for (const auto& [name, file] : map.files()) {
    std::vector<const TensorPart*>& parts = files_[name].parts;
    for (const std::size_t part : file.parts) parts.push_back(&map.parts()[part]);
    std::ranges::sort(parts, {}, &TensorPart::file_offset);
  }
}

bool ValueScan::scan_numbers(Position start, Bytes bytes) {
  const auto [number, offset] = start;
  const MappedTensor& tensor = map_.tensors()[number];
  const std::uint64_t width = value_bytes(tensor);
  // A safetensors file need not align its tensors, so a block may start in the middle of a value.
  const std::uint64_t lead = std::min(round_up(offset, width) - offset, bytes.size());
  const std::optional<NonFinite> found = find_non_finite(tensor.type, bytes.subspan(lead));
  if (lead == 0 && !found) return true;
  const std::scoped_lock lock(mutex_);
  if (lead > 0) cut_values_.emplace_back(number, round_down(offset, width));
  if (found) non_finite_[{number, offset + lead + found->index * width}] = found->is_infinity;
  return !found;
}

void ValueScan::scan_scales(Position start, Bytes bytes) {
  const auto [number, offset] = start;
  const std::uint64_t step = scale_bytes_per_matrix(map_.tensors()[number]);
  if (step == 0) return;
  for (std::uint64_t at = round_up(offset, step); at < offset + bytes.size(); at += step) {
    if (!is_zeros(bytes.subspan(at - offset, std::min(step, offset + bytes.size() - at)))) continue;
    const std::scoped_lock lock(mutex_);
    zero_scales_[number].insert(at);
  }
}

void ValueScan::scan_zeros(Position start, std::uint64_t file_offset, Bytes bytes) {
  const auto [number, offset] = start;
  std::vector<ZeroRun> runs;
  for (std::uint64_t done = 0, size = 0; done < bytes.size(); done += size) {
    size = std::min(kPageBytes - (file_offset + done) % kPageBytes, bytes.size() - done);
    if (!is_zeros(bytes.subspan(done, size))) continue;
    if (runs.empty() || runs.back().end != offset + done) runs.push_back({offset + done});
    runs.back().end = offset + done + size;
  }
  if (runs.empty()) return;
  // The first and the last run may go on in another block. Of the others, keep the longest.
  if (runs.size() > kMaxInnerRuns + 2) {
    std::swap(runs[1], runs.back());
    std::ranges::stable_sort(std::span(runs).subspan(2), std::greater(), &ZeroRun::size);
    runs.resize(kMaxInnerRuns + 2);
  }
  const std::scoped_lock lock(mutex_);
  std::ranges::copy(runs, std::back_inserter(zero_runs_[number]));
}

bool ValueScan::scan(const std::string& file, std::uint64_t offset, Bytes block, std::size_t seen) {
  const auto found = files_.find(file);
  if (found == files_.end()) return true;
  FileState& state = found->second;
  const std::uint64_t end = offset + block.size();
  bool is_finite = true;
  for (auto next = std::ranges::upper_bound(state.parts, offset + seen, {}, end_in_file);
       next != state.parts.end() && (*next)->file_offset < end; ++next) {
    const TensorPart& part = **next;
    const std::uint64_t from = std::max(offset + seen, part.file_offset);
    const Bytes so_far = block.first(std::min(end, end_in_file(&part)) - offset);
    const std::uint64_t start = part.tensor_offset + from - part.file_offset;
    // The earlier call may have ended in the middle of a value.
    const std::uint64_t back = std::min(start % value_bytes(map_.tensors()[part.tensor]),
                                        from - std::max(offset, part.file_offset));
    is_finite &= scan_numbers({part.tensor, start - back}, so_far.subspan(from - back - offset));
    scan_scales({part.tensor, start}, so_far.subspan(from - offset));
    scan_zeros({part.tensor, start}, from, so_far.subspan(from - offset));
  }
  const std::scoped_lock lock(mutex_);
  state.scanned_bytes += block.size() - seen;
  return is_finite;
}

BlockObserver ValueScan::observer() {
  return [this](const std::string& file, std::uint64_t offset, Bytes block) {
    scan(file, offset, block);
  };
}

void ValueScan::skip(const std::string& file, std::uint64_t offset) {
  const auto found = files_.find(file);
  if (found == files_.end()) return;
  const auto next = std::ranges::upper_bound(found->second.parts, offset, {}, end_in_file);
  if (next == found->second.parts.end() || (*next)->file_offset >= offset) return;
  const TensorPart& part = **next;
  const std::uint64_t start = part.tensor_offset + offset - part.file_offset;
  const std::uint64_t width = value_bytes(map_.tensors()[part.tensor]);
  if (start % width != 0) cut_values_.emplace_back(part.tensor, round_down(start, width));
}

void ValueScan::scan_remaining_files(const Controls& controls) {
  std::vector<const std::string*> names;
  std::vector<Block> blocks;
  for (const auto& [name, file] : map_.files()) {
    if (files_.at(name).scanned_bytes >= file.end) continue;
    append_blocks(blocks, names.size(), file.end, kDefaultBlockBytes);
    names.push_back(&name);
  }
  if (blocks.empty()) return;
  for_each_block(
      {}, {"checking values", blocks}, controls, [&](std::size_t place, BlockBuffers& buffers) {
        const Block& block = blocks[place];
        const std::string& name = *names[block.file];
        scan(name, block.offset, buffers.read(map_.fs(), map_.folder() / name, block, block.bytes));
      });
}

std::vector<ValueFault> ValueScan::non_finite() const {
  const std::scoped_lock lock(mutex_);
  std::vector<ValueFault> faults;
  for (const auto& [position, is_infinity] : non_finite_) {
    const MappedTensor& tensor = map_.tensors()[position.first];
    faults.push_back({ValueFault::Kind::kNotFinite, &tensor, position.second,
                      fmt::format("{} in {}", is_infinity ? "infinity" : "NaN",
                                  tensor.describe_position(position.second))});
  }
  return faults;
}

std::vector<ValueFault> ValueScan::finish(const Controls& controls) {
  for (const Position& cut : std::exchange(cut_values_, {})) {
    check_stop(controls);
    const MappedTensor& tensor = map_.tensors()[cut.first];
    scan_numbers(cut, bytes_of(map_.read(tensor, cut.second, value_bytes(tensor))));
  }
  std::vector<ValueFault> faults = non_finite();
  for (const auto& [number, offsets] : zero_scales_) zero_runs_.try_emplace(number);
  for (auto& [number, runs] : std::exchange(zero_runs_, {})) {
    check_stop(controls);
    const MappedTensor& tensor = map_.tensors()[number];
    std::vector<ValueFault> found = judge_zero_runs(map_, tensor, std::move(runs));
    if (std::ranges::count(found, ValueFault::Kind::kZeros, &ValueFault::kind) == 0) {
      if (auto fault = judge_scales(map_, tensor, zero_scales_[number]))
        found.push_back(std::move(*fault));
    }
    std::ranges::move(found, std::back_inserter(faults));
  }
  return faults;
}

}  // namespace checkpoint
