#include "checks/template_outline.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <vector>

namespace checkpoint {
namespace {

constexpr char kUnknownValue = '\0';
constexpr std::string_view kBlanks = " \t\r\n";

struct TagWord {
  std::string text;  // empty for whatever stands in brackets
  bool is_quoted = false;

  [[nodiscard]] bool is_any(std::initializer_list<std::string_view> names) const {
    return !is_quoted && std::ranges::count(names, text) > 0;
  }
};

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

class TemplateReader {
 public:
  TemplateReader(std::string_view source, const std::map<std::string, std::string>& variables)
      : rest_(source), variables_(variables) {}

  TemplateOutline run() {
    while (!rest_.empty()) {
      if (skip("{#")) {
        while (!rest_.empty() && !skip("#}")) take();
      } else if (skip("{{")) {
        write_expression(read_tag("}}"), is_certain());
      } else if (skip("{%")) {
        follow_statement(read_tag("%}"));
      } else {
        write(std::string(1, take()), is_certain());
      }
    }
    return outline_;
  }

 private:
  char take() {
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  bool skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string read_quoted(char quote) {
    std::string text;
    while (!rest_.empty()) {
      const char c = take();
      if (c == quote) break;
      if (c != '\\' || rest_.empty()) {
        text += c;
      } else {
        text += skip("n") ? '\n' : take();
      }
    }
    return text;
  }

  // The names and quoted texts outside brackets, without attributes and filters.
  std::vector<TagWord> read_tag(std::string_view end) {
    std::vector<TagWord> words;
    std::size_t depth = 0;
    char previous = 0;
    while (!rest_.empty() && !(depth == 0 && skip(end))) {
      const char c = take();
      if (c == '\'' || c == '"') {
        const std::string text = read_quoted(c);
        if (depth == 0) words.push_back({text, true});
      } else if (is_name_character(c)) {
        std::string name(1, c);
        while (!rest_.empty() && is_name_character(rest_.front())) name += take();
        if (depth == 0 && previous != '.' && previous != '|') words.push_back({name});
      } else if (c == '(' || c == '[' || c == '{') {
        if (depth++ == 0) words.emplace_back();
      } else if (depth > 0 && (c == ')' || c == ']' || c == '}')) {
        --depth;
      }
      if (kBlanks.find(c) == std::string_view::npos) previous = c;
    }
    return words;
  }

  void follow_statement(const std::vector<TagWord>& words) {
    if (words.empty()) return;
    const TagWord& keyword = words.front();
    if (keyword.is_any({"if"})) {
      // The engine always asks for the prompt that opens the answer.
      open_block(std::ranges::all_of(words, [](const TagWord& word) {
        return word.is_any({"if", "add_generation_prompt", "is", "defined", "and"});
      }));
    } else if (keyword.is_any({"for"})) {
      open_block(words.size() == 4 && words.back().is_any({"messages", "loop_messages"}));
    } else if (keyword.is_any({"set"}) && words.size() > 2) {
      write_expression(std::span(words).subspan(2), false);
    } else if (keyword.is_any({"set", "macro", "call"})) {
      open_block(false);
    } else if (keyword.is_any({"elif", "else"})) {
      certain_depth_ = std::min(certain_depth_, depth_ - 1);
    } else if (keyword.is_any({"continue", "break"})) {
      certain_depth_ = 0;
    } else if (keyword.is_any({"endif", "endfor", "endset", "endmacro", "endcall"}) && depth_ > 0) {
      certain_depth_ = std::min(certain_depth_, --depth_);
    }
  }

  void open_block(bool always_runs) {
    if (is_certain() && always_runs) ++certain_depth_;
    ++depth_;
  }

  [[nodiscard]] bool is_certain() const { return certain_depth_ == depth_; }

  void write_expression(std::span<const TagWord> words, bool is_reached) {
    const bool chooses = std::ranges::any_of(words, [](const TagWord& word) {
      return word.is_any({"if", "and", "or"});
    });
    for (const TagWord& word : words) {
      const auto variable = variables_.find(word.text);
      const std::string value =
          variable != variables_.end() ? variable->second : std::string(1, kUnknownValue);
      write(word.is_quoted ? word.text : value, is_reached && !chooses);
    }
  }

  void write(const std::string& text, bool in_every_prompt) {
    outline_.possible += text;
    if (in_every_prompt) outline_.certain += text;
  }

  std::string_view rest_;
  const std::map<std::string, std::string>& variables_;
  TemplateOutline outline_;
  std::size_t depth_ = 0;          // of open blocks
  std::size_t certain_depth_ = 0;  // how many of them, from the outermost on, run for every prompt
};

// Templates with tools and images have too many branches for `closes_value` to find these. The
// first that a template has counts: gpt-oss ends its answer with <|return|>, and its thoughts with
// <|end|>.
constexpr auto kUsualTurnEnds = std::to_array<std::string_view>(
    {"<|im_end|>", "<|eot_id|>", "<|eot|>", "<end_of_turn>", "<turn|>", "<|return|>", "<|end|>",
     "<\uFF5Cend\u2581of\u2581sentence\uFF5C>"});

// Whether the token follows a value somewhere, and nowhere leads up to one as a role's marker does.
bool closes_value(std::string_view text, std::string_view token) {
  constexpr std::size_t kNone = std::string_view::npos;
  if (token.find_first_not_of(kBlanks) == kNone) return false;
  bool closes = false;
  for (std::size_t at = text.find(token); at != kNone; at = text.find(token, at + token.size())) {
    const std::size_t after = text.find_first_not_of(kBlanks, at + token.size());
    if (after != kNone && text[after] == kUnknownValue) return false;
    const std::size_t before = text.substr(0, at).find_last_not_of(kBlanks);
    const bool leads_word = after == at + token.size() && is_name_character(text[after]);
    closes |= before != kNone && text[before] == kUnknownValue && !leads_word;
  }
  return closes;
}

}  // namespace

bool TemplateOutline::may_end_turn(std::string_view token) const {
  return std::ranges::count(kUsualTurnEnds, token) > 0 || closes_value(possible, token);
}

std::optional<std::string> TemplateOutline::find_turn_end(
    const std::vector<std::string>& tokens) const {
  for (const std::string_view usual : kUsualTurnEnds) {
    if (std::ranges::count(tokens, usual) > 0) return std::string(usual);
  }
  const auto closes = [&](const std::string& token) { return closes_value(possible, token); };
  if (std::ranges::count_if(tokens, closes) != 1) return std::nullopt;
  return *std::ranges::find_if(tokens, closes);
}

TemplateOutline outline_template(std::string_view source,
                                 const std::map<std::string, std::string>& variables) {
  return TemplateReader(source, variables).run();
}

}  // namespace checkpoint
