#include "inputs/hub/tree.h"

#include <algorithm>

#include "base/text.h"
#include "io/files.h"

namespace checkpoint {
namespace {

constexpr std::size_t kLongestPath = 4095;
constexpr std::size_t kLongestName = 255;

bool is_plain_relative_path(std::string_view name) {
  return name.size() <= kLongestPath && name.find('\0') == std::string_view::npos &&
         std::ranges::all_of(split(name, '/'), [](std::string_view step) {
           return !step.empty() && step != "." && step != ".." && step.size() <= kLongestName;
         });
}

// Whether `name` is listed already, as a file or as a folder, or lies below a file.
bool clashes_with_listed(const std::string& name, const HubFiles& files) {
  const auto below = files.lower_bound(name + '/');
  if (below != files.end() && below->first.starts_with(name + '/')) return true;
  for (Path above = name; !above.empty(); above = parent_of(above)) {
    if (files.contains(above)) return true;
  }
  return false;
}

}  // namespace

void add_tree_page(const std::string& text, HubFiles& files) {
  // Json reads only objects.
  const Json page = Json::parse("{\"files\": " + text + "}", "the list")["files"];
  if (!page.is_array()) page.reject("a list");
  for (const Json& entry : page.elements()) {
    if (entry["type"].text() != "file") continue;
    const std::string name = entry["path"].text();
    if (!is_plain_relative_path(name)) entry["path"].reject("a path within the repository");
    // A stray "notes:old.txt" is no reason to refuse the model, so it is only left out.
    if (!is_safe_name(name)) continue;
    if (clashes_with_listed(name, files)) entry["path"].reject("listed only once");
    // Beside `lfs`, the entry's own `oid` is the hash of a pointer file, and not of the content.
    const Json large = entry["lfs"];
    const std::string hash = (large ? large : entry)["oid"].text_or("");
    files[name] = {entry["size"].integer(), is_hex(hash, large ? 64 : 40) ? lowercase(hash) : ""};
  }
}

std::string_view next_page_link(std::string_view header) {
  const std::size_t relation = std::min(header.find("rel=\"next\""), header.find("rel=next"));
  const std::size_t start = header.rfind('<', relation);
  if (relation == std::string_view::npos || start == std::string_view::npos) return {};
  return header.substr(start + 1, header.find('>', start) - start - 1);
}

}  // namespace checkpoint
