#include "pipeline/shared_operands.h"

#include <algorithm>
#include <exception>

namespace checkpoint {
namespace {

// Runs `work` with the lock released, then takes the lock again. Returns what `work` threw, if
// anything.
std::exception_ptr run_unlocked(std::unique_lock<std::mutex>& lock,
                                const std::function<void()>& work) {
  std::exception_ptr failure;
  lock.unlock();
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  return failure;
}

}  // namespace

// Returns the operand's entry, adding one if needed. Returns null if the space for it is still in
// use.
SharedOperands::Entry* SharedOperands::find_or_admit(const OperandRange& range) {
  for (Entry& entry : entries_) {
    const OperandRange& held = entry.range;
    if (held.file == range.file && held.offset == range.offset && held.bytes == range.bytes) {
      return &entry;
    }
  }
  const std::uint64_t bytes = range.offset % kPageBytes + range.bytes;
  const std::uint64_t room = round_up(bytes, kPageBytes);
  const std::uint64_t capacity = ring_ ? ring_->bytes().size() : 0;
  const std::uint64_t place = next_offset_ + room <= capacity ? next_offset_ : 0;
  const auto in_the_way = [&](const Entry& entry) {
    return entry.place < place + room && place < entry.place + entry.bytes;
  };
  for (const Entry& entry : entries_) {
    if (in_the_way(entry) && entry.users > 0) return nullptr;
  }
  entries_.remove_if(in_the_way);
  if (room > capacity) ring_.emplace(std::max(room, budget_bytes_));
  next_offset_ = place + room;
  entries_.push_back(
      {range, place, bytes, std::vector(divide_up(bytes, slab_bytes_), Slab::kUnread)});
  return &entries_.back();
}

void SharedOperands::read_slab(const Entry& entry, std::size_t slab, RangeReader& reader) const {
  const std::uint64_t begin = slab * slab_bytes_;
  const std::uint64_t end = std::min(entry.bytes, begin + slab_bytes_);
  const auto read = [&](std::uint64_t from, std::uint64_t to) {
    Request request{entry.range.file, round_down(entry.range.offset, kPageBytes) + from,
                    ring_->bytes().subspan(entry.place + from, to - from)};
    if (from < to) reader.read({&request, 1});
  };
  // Read the whole pages separately from the partial last page, so that they go straight into the
  // ring without a copy.
  const std::uint64_t cut = std::max(begin, round_down(end, kPageBytes));
  read(begin, cut);
  read(cut, end);
}

void SharedOperands::fill(Entry& entry, RangeReader& reader, Lock& lock) {
  while (std::ranges::count(entry.slabs, Slab::kRead) < std::ssize(entry.slabs)) {
    const auto slab = std::ranges::find(entry.slabs, Slab::kUnread);
    if (slab == entry.slabs.end()) {
      changed_.wait(lock);
      continue;
    }
    const auto number = static_cast<std::size_t>(slab - entry.slabs.begin());
    *slab = Slab::kBeingRead;
    const std::exception_ptr failure =
        run_unlocked(lock, [&] { read_slab(entry, number, reader); });
    // A slab that failed becomes unread again, so that the next thread that needs it retries.
    *slab = failure ? Slab::kUnread : Slab::kRead;
    changed_.notify_all();
    if (failure) std::rethrow_exception(failure);
  }
}

void SharedOperands::use(const OperandRange& range, RangeReader& reader,
                         const std::function<void(Bytes)>& work) {
  Lock lock(mutex_);
  Entry* entry = nullptr;
  changed_.wait(lock, [&] { return (entry = find_or_admit(range)) != nullptr; });
  ++entry->users;
  std::exception_ptr failure;
  try {
    fill(*entry, reader, lock);
    const Bytes bytes = ring_->bytes().subspan(entry->place, entry->bytes).last(range.bytes);
    failure = run_unlocked(lock, [&] { work(bytes); });
  } catch (...) {
    failure = std::current_exception();
  }
  --entry->users;
  changed_.notify_all();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace checkpoint
