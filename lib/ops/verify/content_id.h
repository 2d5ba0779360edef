// The content id of an FTW directory. People pin it, so its definition in docs/formats.md can never
// change, and nothing in it may depend on which families these tools know.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "inputs/directory/directory.h"
#include "pipeline/block_loop.h"
#include "values/tensor_map.h"

namespace checkpoint {

// For each tensor, table tensor and file that the id covers, by name: its hash, and for a tensor
// its type and shape.
struct Contents {
  std::map<std::string, std::string> tensors;
  std::map<std::string, std::string> tables;
  std::map<std::string, std::string> files;

  [[nodiscard]] std::string id() const;
};

// The id in its usual spelling. Throws usage.invalid if `typed` is none.
std::string parse_content_id(std::string_view typed);

// Hashes the tensors while another pass reads their files, in any order.
class ContentHasher {
 public:
  explicit ContentHasher(const Directory& directory);

  // Why there can be no id; empty if there can.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  // May be called from any thread. Each byte of a file must be given once.
  void add(const std::string& file, std::uint64_t offset, Bytes block);
  // Reads the small files. Nullopt if some tensor has not been seen in full.
  [[nodiscard]] std::optional<Contents> finish() const;

 private:
  struct HashedTensor {
    std::string name;
    std::string description;
    bool is_table = false;
    std::vector<std::string> chunk_hashes;
  };
  // A chunk that lies in several blocks, and of which some are still to come.
  struct PartialChunk {
    std::vector<std::byte> bytes;
    std::uint64_t filled = 0;
  };

  void map_tensors();
  void add_to_tensor(std::size_t tensor, std::uint64_t offset, Bytes bytes);

  const Directory& directory_;
  std::string obstacle_;
  std::vector<FtwTensor> entries_;
  TensorMap map_;
  std::vector<HashedTensor> tensors_;  // in the map's order

  std::mutex mutex_;
  std::map<std::pair<std::size_t, std::uint64_t>, PartialChunk> partial_;  // by tensor and number
};

}  // namespace checkpoint
