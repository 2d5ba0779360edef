#include "inference/weights/prefetcher.h"

#include <algorithm>
#include <system_error>

namespace checkpoint::inference {
namespace {

// Any further, and a small page cache would drop the weights before they are used.
constexpr std::uint64_t kDistance = std::uint64_t{512} << 20;
// Linux cuts a longer hint down to the disk's largest request, which is seldom less than this.
constexpr std::uint64_t kHintBytes = std::uint64_t{1} << 20;

}  // namespace

Prefetcher::Prefetcher(const WeightStore& store) : store_(store) {
  try {
    thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
  } catch (const std::system_error&) {
    return;  // under a limit on threads, the run is only slower
  }
}

void Prefetcher::expect_later(const kernels::Matrix& matrix) {
  const std::scoped_lock lock(mutex_);
  for (const kernels::Range& range : matrix.ranges()) {
    later_.push_back(range);
    dense_bytes_ += range.bytes;
  }
  ends_[matrix.codes_at] = dense_bytes_;
  changed_.notify_one();
}

void Prefetcher::expect_now(std::span<const kernels::Range> ranges) {
  const std::scoped_lock lock(mutex_);
  std::ranges::copy(ranges, std::back_inserter(now_));
  changed_.notify_one();
}

void Prefetcher::reached(const kernels::Matrix& matrix) {
  const auto end = ends_.extract(matrix.codes_at);
  if (end.empty()) return;
  const std::scoped_lock lock(mutex_);
  reached_bytes_ = std::max(reached_bytes_, end.mapped());
  changed_.notify_one();
}

void Prefetcher::serve(const std::stop_token& stop) {
  const auto has_work = [&] {
    return !now_.empty() || (!later_.empty() && hinted_bytes_ < reached_bytes_ + kDistance);
  };
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, has_work) && !stop.stop_requested()) {
    std::deque<kernels::Range>& queue = now_.empty() ? later_ : now_;
    kernels::Range& rest = queue.front();
    const kernels::Range hint{rest.offset, std::min(rest.bytes, kHintBytes)};
    rest = {rest.offset + hint.bytes, rest.bytes - hint.bytes};
    if (rest.bytes == 0) queue.pop_front();
    if (&queue == &later_) hinted_bytes_ += hint.bytes;
    lock.unlock();
    try {
      store_.expect(hint);
    } catch (const std::exception&) {
      return;
    }
    lock.lock();
  }
}

}  // namespace checkpoint::inference
