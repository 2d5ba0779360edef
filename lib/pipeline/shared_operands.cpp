#include "pipeline/shared_operands.h"

#include <algorithm>
#include <exception>
#include <map>

namespace checkpoint {
namespace {

// Runs `work` without the lock, and holds it again however that ends.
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

std::shared_ptr<SharedOperands> SharedOperands::of(const Plan& plan) {
  static std::mutex mutex;
  static std::map<const Plan*, std::weak_ptr<SharedOperands>> in_use;
  const std::scoped_lock lock(mutex);
  std::erase_if(in_use, [](const auto& item) { return item.second.expired(); });
  std::shared_ptr<SharedOperands> shared = in_use[&plan].lock();
  if (!shared) in_use[&plan] = shared = std::make_shared<SharedOperands>(plan.block_bytes);
  return shared;
}

// Null if there is no room yet.
SharedOperands::Entry* SharedOperands::find_or_admit(const OperandRange& range) {
  for (Entry& entry : entries_) {
    const OperandRange& held = entry.range;
    if (held.file == range.file && held.offset == range.offset && held.bytes == range.bytes) {
      return &entry;
    }
  }
  std::vector<std::byte> bytes;
  while (!entries_.empty() && held_bytes_ + range.bytes > budget_bytes_) {
    const auto idle = std::ranges::find(entries_, 0U, &Entry::users);
    if (idle == entries_.end()) return nullptr;
    held_bytes_ -= idle->range.bytes;
    // Fresh pages cost more than reading into them does.
    if (idle->range.bytes == range.bytes) bytes = std::move(idle->bytes);
    entries_.erase(idle);
  }
  bytes.resize(range.bytes);
  entries_.push_back(
      {range, std::move(bytes), std::vector(divide_up(range.bytes, slab_bytes_), Slab::kUnread)});
  held_bytes_ += range.bytes;
  return &entries_.back();
}

void SharedOperands::fill(Entry& entry, RangeReader& reader, Lock& lock) {
  while (std::ranges::count(entry.slabs, Slab::kRead) < std::ssize(entry.slabs)) {
    const auto slab = std::ranges::find(entry.slabs, Slab::kUnread);
    if (slab == entry.slabs.end()) {
      changed_.wait(lock);
      continue;
    }
    const std::uint64_t skip = static_cast<std::uint64_t>(slab - entry.slabs.begin()) * slab_bytes_;
    const MutableBytes rest = MutableBytes(entry.bytes).subspan(skip);
    Request request{entry.range.file, entry.range.offset + skip,
                    rest.first(std::min(rest.size(), slab_bytes_))};
    *slab = Slab::kBeingRead;
    const std::exception_ptr failure = run_unlocked(lock, [&] { reader.read({&request, 1}); });
    // Whoever else waits for a slab that failed tries it in turn.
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
    failure = run_unlocked(lock, [&] { work(entry->bytes); });
  } catch (...) {
    failure = std::current_exception();
  }
  --entry->users;
  changed_.notify_all();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace checkpoint
