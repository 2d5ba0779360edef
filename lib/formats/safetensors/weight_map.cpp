#include "formats/safetensors/weight_map.h"

#include <fmt/format.h>
#include <simdjson.h>

#include "base/findings.h"
#include "base/json.h"
#include "base/limits.h"

namespace checkpoint {
namespace {

[[noreturn]] void refuse_weight_map(const std::string& path, std::string_view cause) {
  fail(code::kJsonValue, {.message = fmt::format("{}: {}", path, cause),
                          .files = {path},
                          .fix = "restore the file from where it came"});
}

}  // namespace

void parse_weight_map(std::string text, const std::string& path, const WeightMapVisitor& visit) {
  const std::string_view body = without_byte_order_mark(text);
  simdjson::dom::parser parser;
  simdjson::dom::object root;
  if (parser.parse(body.data(), body.size()).get(root) != simdjson::SUCCESS) {
    // Fall back to our own parser. It is too slow to use on every index, but it reports the line of
    // an error and accepts everything that Python does.
    limit::enforce(body.size(), limit::kJsonBytes, "the size of an index that is not strict JSON",
                   path);
    const Json weight_map = Json::parse(body, path)["weight_map"];
    if (!weight_map) weight_map.reject("an object");
    for (const Json& entry : weight_map.members()) visit(entry.key(), entry.text());
    return;
  }
  std::string().swap(text);
  simdjson::dom::object weight_map;
  if (root["weight_map"].get(weight_map) != simdjson::SUCCESS) {
    refuse_weight_map(path, "weight_map is missing or is not an object");
  }
  for (const simdjson::dom::key_value_pair entry : weight_map) {
    std::string_view file;
    if (entry.value.get(file) != simdjson::SUCCESS) {
      refuse_weight_map(path, fmt::format("weight_map gives no file name for {}", entry.key));
    }
    visit(entry.key, file);
  }
}

}  // namespace checkpoint
