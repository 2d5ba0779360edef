#include <nlohmann/json.hpp>

#include "formats/safetensors/header.h"

namespace checkpoint {

std::string lay_out_header(std::vector<HeaderEntry>& entries) {
  nlohmann::json fields = nlohmann::json::object();
  std::uint64_t end = 0;
  for (HeaderEntry& entry : entries) {
    entry.offset = end;
    end += entry.bytes;
    fields[entry.name] = {{"dtype", safetensors_name(entry.dtype)},
                          {"shape", entry.shape},
                          {"data_offsets", {entry.offset, end}}};
  }
  std::string header = std::string(sizeof(std::uint64_t), '\0') + fields.dump();
  header.resize(round_up(header.size(), kPageBytes), ' ');
  store<std::uint64_t>(std::as_writable_bytes(std::span(header)), 0,
                       header.size() - sizeof(std::uint64_t));
  for (HeaderEntry& entry : entries) entry.offset += header.size();
  return header;
}

}  // namespace checkpoint
