#include "inference/weights/expert_queue.h"

#include <algorithm>
#include <system_error>

namespace checkpoint::inference {
namespace {

constexpr std::size_t kReadingThreads = 4;
constexpr std::size_t kMostSlots = 16;

}  // namespace

MutableBytes QueueMemory::take(std::size_t bytes) {
  if (!buffer_ || buffer_->bytes().size() < bytes) buffer_.emplace(bytes);
  return buffer_->bytes().first(bytes);
}

void ExpertQueue::Slot::read(std::uint64_t offset, MutableBytes into) const {
  while (!into.empty()) {
    const auto& [start, bytes] = *std::prev(pieces.upper_bound(offset));
    const std::size_t count = std::min(into.size(), bytes.size() - (offset - start));
    std::memcpy(into.data(), &bytes[offset - start], count);
    into = into.subspan(count);
    offset += count;
  }
}

ExpertQueue::ExpertQueue(const WeightStore& store, QueueMemory& memory,
                         std::vector<std::vector<kernels::Range>> experts)
    : store_(store), experts_(std::move(experts)) {
  if (experts_.empty()) return;
  std::size_t slot_bytes = 0;
  for (const kernels::Range& range : experts_.front())
    slot_bytes += round_up(range.bytes, kPageBytes) + kPageBytes;
  slots_.resize(std::min({experts_.size(), kMostSlots, QueueMemory::kMostBytes / slot_bytes}));
  if (slots_.empty()) return;
  const MutableBytes all = memory.take(slots_.size() * slot_bytes);
  for (std::size_t i = 0; i < slots_.size(); ++i)
    slots_[i].memory = all.subspan(i * slot_bytes, slot_bytes);
  try {
    while (threads_.size() < std::min(kReadingThreads, slots_.size()))
      threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
  } catch (const std::system_error&) {
    return;  // under a limit on threads, those that started do the work
  }
}

void ExpertQueue::serve(const std::stop_token& stop) {
  DirectReader reader(store_);
  // The last expert that was handed out is still in use.
  const auto may_go_on = [&] {
    return begun_ == experts_.size() ||
           begun_ + std::min<std::size_t>(handed_out_, 1) < handed_out_ + slots_.size();
  };
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, may_go_on) && !stop.stop_requested() &&
         begun_ < experts_.size()) {
    const std::size_t expert = begun_++;
    Slot& slot = slots_[expert % slots_.size()];
    lock.unlock();
    try {
      slot.pieces = reader.read(experts_[expert], slot.memory);
    } catch (const std::exception&) {
      slot.pieces.clear();
    }
    lock.lock();
    slot.expert = expert;
    changed_.notify_all();
  }
}

const kernels::Storage& ExpertQueue::next() {
  if (threads_.empty()) return store_;
  std::unique_lock lock(mutex_);
  const std::size_t expert = handed_out_++;
  changed_.notify_all();
  const Slot& slot = slots_[expert % slots_.size()];
  changed_.wait(lock, [&] { return slot.expert == expert; });
  if (slot.pieces.empty()) return store_;
  return slot;
}

}  // namespace checkpoint::inference
