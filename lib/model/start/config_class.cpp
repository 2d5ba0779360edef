#include "model/start/config_class.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace checkpoint {
namespace {

// In kDeclaredKeys, "llama:" begins a class, and "*:" the fields that all classes inherit. The keys
// after "int|null=" take those Python types. "[int]" is a list of them, and 'all' that very text.
// The key after "@qwen3_vl_text=" holds a section that this other class reads.
#include "model/start/config_classes.inc"

using DeclaredFields = std::map<std::string_view, std::string_view>;  // from a key to its types

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  for (const std::string_view line : split(text, '\n')) {
    for (const std::string_view word : split(line, ' ')) {
      if (!word.empty()) words.push_back(word);
    }
  }
  return words;
}

DeclaredFields fields_of_class(std::string_view model_type) {
  static const std::vector<std::string_view> kWords = words_in(kDeclaredKeys);
  DeclaredFields fields;
  bool applies = false;
  std::string_view types;
  for (const std::string_view word : kWords) {
    const std::string_view stem = word.substr(0, word.size() - 1);
    if (word.ends_with(':')) {
      applies = stem == "*" || stem == model_type;
    } else if (word.ends_with('=')) {
      types = stem;
    } else if (applies) {
      fields[word] = types;
    }
  }
  return fields;
}

bool has_python_type(const Json& value, std::string_view types) {
  return std::ranges::any_of(split(types, '|'), [&](std::string_view type) {
    const std::string_view inner = type.substr(1, type.size() - 2);
    if (type.starts_with('\'')) return value.is_text() && value.text() == inner;
    if (!type.starts_with('[')) return value.python_type() == type;
    return value.is_array() && std::ranges::all_of(value.elements(), [&](const Json& element) {
             return types.find("[" + std::string(element.python_type()) + "]") != types.npos;
           });
  });
}

std::string types_in_words(std::string_view types) {
  static const std::map<std::string_view, std::string_view> kNames = {
      {"int", "a whole number without a decimal point"},
      {"float", "a number with a decimal point"},
      {"bool", "true or false"},
      {"str", "text"},
      {"dict", "an object"},
      {"[int]", "a list of whole numbers"},
      {"[float]", "a list of numbers"},
      {"[str]", "a list of texts"}};
  std::vector<std::string> names;
  for (const std::string_view type : split(types, '|'))
    names.emplace_back(kNames.contains(type) ? kNames.at(type) : type);
  return joined(names, ", or ");
}

void check_section_types(const Json& section, std::string_view model_type) {
  for (const auto& [key, types] : fields_of_class(model_type)) {
    const Json value = section[key];
    if (value.is_absent()) continue;
    if (types.starts_with('@')) {
      check_section_types(value, types.substr(1));
    } else if (!has_python_type(value, types)) {
      value.reject(types_in_words(types) + ", for FreeToken to load the config");
    }
  }
}

}  // namespace

ConfigLoader loader_of(const ModelConfig& config) {
  static const std::vector<std::string_view> kKnown = words_in(kKnownModelTypes);
  const Json classes = config.root["auto_map"];
  if (!classes.is_absent() && !classes) classes.reject("an object, or left out");
  if (!classes["AutoConfig"].is_absent()) return ConfigLoader::kOwnCode;
  return std::ranges::count(kKnown, config.model_type) > 0 ? ConfigLoader::kTransformers
                                                           : ConfigLoader::kPlainJson;
}

bool class_declares(std::string_view model_type, std::string_view key) {
  return fields_of_class(model_type).contains(key);
}

void check_declared_types(const ModelConfig& config) {
  check_section_types(config.root, config.model_type);
}

}  // namespace checkpoint
