// All that was learnt from a file system by looking at it: enough to answer the same questions
// again elsewhere. See docs/formats.md for its text.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/file_system.h"

namespace checkpoint {

struct Excerpt {
  std::uint64_t length = 0;  // what was read; zeros stand in beyond `bytes`
  std::string bytes;
};

struct Recording {
  Path subject;
  std::map<std::pair<std::string, Links>, FileInfo> infos;
  std::map<std::string, std::vector<std::string>> listings;
  std::map<std::string, std::string> link_targets;
  std::map<std::string, std::map<std::uint64_t, Excerpt>> excerpts;  // by file and offset
};

std::string serialize_recording(const Recording& recording);
// Throws bundle.damaged, or unsupported.format for a later version.
Recording parse_recording(std::string_view text, const std::string& file);

[[noreturn]] void refuse_bundle(const std::string& file, std::string_view cause);

}  // namespace checkpoint
