// Whether a download is the one that a directory was converted from. Mending from any other would
// make a model that loads and is wrong.
#pragma once

#include "ops/target/survey.h"

namespace checkpoint {

class Identity {
 public:
  Identity(const Directory& directory, const Download& download,
           const std::optional<Checksums>& stored)
      : directory_(directory), download_(download), stored_(stored) {}

  // Each of these throws repair.other_model.
  // Returns whether the directory's own config is at odds with its weights, and so is damaged.
  [[nodiscard]] bool check_config(FileSystem& fs) const;
  // Reads the beginnings of a few weights, for a repair that otherwise leaves them alone.
  void check_sample(FileSystem& fs);
  // Also throws repair.source_lacks, for damage that the download cannot mend.
  void check_digests(const Target& target, const Survey& survey);
  void check_survivors(const Target& target, const Survey& survey);

  // Whether `check_digests` would object to this block. For any thread.
  [[nodiscard]] bool objects_to(const Survey& survey, const Block& block) const;
  // Whether anything spoke for the download.
  [[nodiscard]] bool is_confirmed() const { return confirmed_; }
  // Tensors in which the two differ, with no checksum to tell which is right.
  [[nodiscard]] const std::set<std::string>& disputed() const { return disputed_; }

 private:
  [[noreturn]] void refuse(std::vector<std::string> evidence) const;
  void judge(std::size_t alike, const std::vector<std::string>& unlike, std::string_view what);
  [[nodiscard]] bool is_shared_with_download(const Existing& file) const;
  [[nodiscard]] bool config_is_as_converted(FileSystem& fs) const;

  const Directory& directory_;
  const Download& download_;
  const std::optional<Checksums>& stored_;
  std::set<FileRole> proven_;  // by stored checksums, which outweigh any count
  std::set<std::string> disputed_;
  bool confirmed_ = false;
};

}  // namespace checkpoint
