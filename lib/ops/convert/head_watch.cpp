#include "ops/convert/head_watch.h"

#include <algorithm>

#include "inputs/download/download_values.h"

namespace checkpoint {

HeadWatch::HeadWatch(const Download& download) {
  for (const StoredTensor* tensor : stored_tied_pair(download)) {
    watched_.push_back({tensor});
    files_.insert(download.catalog.file_of(*tensor).name);
  }
}

void HeadWatch::attach_to(StreamOptions& stream) {
  stream.observe = [this](FileId file, std::uint64_t offset, Bytes bytes) {
    for (auto& [tensor, digest, seen_bytes] : watched_) {
      const std::uint64_t from = std::max(offset, tensor->offset);
      const std::uint64_t to = std::min(offset + bytes.size(), tensor->offset + tensor->bytes);
      if (file != tensor->file || from >= to) continue;
      digest.add(bytes.subspan(from - offset, to - from));
      seen_bytes += to - from;
    }
  };
}

bool HeadWatch::has_seen_equal_bytes() {
  const auto is_whole = [](const Watched& each) { return each.seen_bytes == each.tensor->bytes; };
  return !watched_.empty() && std::ranges::all_of(watched_, is_whole) &&
         watched_[0].tensor->dtype == watched_[1].tensor->dtype &&
         watched_[0].digest.take() == watched_[1].digest.take();
}

}  // namespace checkpoint
