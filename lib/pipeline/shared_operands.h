// A cache for large transform operands that several blocks each need in full, as when a matrix of
// 25 MB is transposed.
//
// Without the cache, such a matrix would be read from the disk seven times, once for each block,
// and each thread would hold a copy. With it, the threads that need the matrix each read a part of
// it (a slab), and then share the one copy.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "pipeline/range_reader.h"

namespace checkpoint {

class SharedOperands {
 public:
  // Neighbouring blocks are made at about the same time, so room for a few matrices is enough.
  static constexpr std::uint64_t kBudgetBytes = std::uint64_t{80} << 20;

  explicit SharedOperands(std::uint64_t slab_bytes, std::uint64_t budget_bytes = kBudgetBytes)
      : slab_bytes_(slab_bytes), budget_bytes_(budget_bytes) {}

  // Loads the operand if it is not cached, and calls `work` with its bytes. To make room it evicts
  // the oldest operands, waiting until they are no longer in use. So `work` must not call `use`, or
  // it could deadlock. An operand larger than the budget makes the buffer grow.
  void use(const OperandRange& range, RangeReader& reader, const std::function<void(Bytes)>& work);

 private:
  enum class Slab { kUnread, kBeingRead, kRead };

  struct Entry {
    OperandRange range;
    std::uint64_t place = 0;  // the offset in `ring_`
    // The operand's length plus its offset within its first page, since direct reads start on a
    // page boundary.
    std::uint64_t bytes = 0;
    std::vector<Slab> slabs;
    std::size_t users = 0;
  };

  using Lock = std::unique_lock<std::mutex>;

  Entry* find_or_admit(const OperandRange& range);
  void read_slab(const Entry& entry, std::size_t slab, RangeReader& reader) const;
  void fill(Entry& entry, RangeReader& reader, Lock& lock);

  std::uint64_t slab_bytes_;
  std::uint64_t budget_bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  // One ring buffer holds all operands. With an allocation for each, the allocator would hold on to
  // the memory that each thread frees, and usage would reach twice the budget.
  std::optional<AlignedBuffer> ring_;
  std::uint64_t next_offset_ = 0;
  std::list<Entry> entries_;
};

}  // namespace checkpoint
