// Makes any block of a plan's output. Blocks are independent of each other, which is what lets
// one unit of work serve writing, resuming, comparing and repairing.
#pragma once

#include <vector>

#include "pipeline/range_reader.h"
#include "pipeline/shared_operands.h"

namespace checkpoint {

struct Block {
  std::size_t file = 0;    // its place in the caller's list of files
  std::size_t number = 0;  // within that file
  std::uint64_t offset = 0;
  std::size_t bytes = 0;
};

void append_blocks(std::vector<Block>& blocks, std::size_t file, std::uint64_t file_bytes,
                   std::uint64_t block_bytes);

// For one thread.
class Gatherer {
 public:
  // `shared` is one for all threads of a job.
  Gatherer(const Plan& plan, SharedOperands& shared);

  // Page-aligned, and valid until the next call.
  Bytes gather(const Block& block);

 private:
  // A transform that waits for its operands to be read.
  struct Pending {
    const Derived* derived = nullptr;
    std::uint64_t first_unit = 0;
    std::uint64_t units = 0;
    std::uint64_t unit_bytes = 0;
    std::uint64_t skip = 0;  // of the first unit
    MutableBytes out;
    std::string_view region;  // its name
    bool shares_first_operand = false;
    std::vector<OperandRange> ranges;
    std::vector<Operand> operands;
  };

  void collect(const Content& content, std::uint64_t offset, MutableBytes out);
  void defer(const Derived& derived, std::uint64_t total_bytes, std::uint64_t skip,
             MutableBytes out);
  void request_operands();
  void finish(Pending& pending);
  void apply(const Pending& pending);
  static void apply_units(const Pending& pending, std::uint64_t first, MutableBytes out);

  const Plan& plan_;
  RangeReader reader_;
  SharedOperands& shared_;
  AlignedBuffer block_;
  std::string_view region_;  // the name of the one being collected
  std::vector<Request> requests_;
  std::vector<Pending> pending_;
  std::vector<std::byte> operands_;
  std::vector<std::byte> one_unit_;
};

}  // namespace checkpoint
