// The results of the requests made to a file system, from which the same requests can be answered
// on another machine. docs/formats.md describes the serialized form.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "io/file_system.h"

namespace checkpoint {

struct Excerpt {
  // How many bytes were read; playback pads `bytes` with zeros to this length.
  std::uint64_t length = 0;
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

// Returns a file system that answers from `recording`. Without `live` it never touches a disk. With
// `live`, a request that is not recorded yet is forwarded there, and the result is added to the
// recording.
std::shared_ptr<ReadOnlyFileSystem> play_back(std::shared_ptr<Recording> recording,
                                              ReadOnlyFileSystem* live = nullptr);

}  // namespace checkpoint
