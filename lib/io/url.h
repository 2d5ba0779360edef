// The parts of a web address, as libcurl reads it.
#pragma once

#include <string>
#include <string_view>

namespace checkpoint {

class Url {
 public:
  Url() = default;
  // Text that is no http or https address gives an invalid Url, whose parts are all empty.
  explicit Url(std::string_view text) : Url(Url().follow(text)) {}

  // Where a link or a redirect leads from here. An absolute one keeps its exact text, which may be
  // signed.
  [[nodiscard]] Url follow(std::string_view reference) const;

  [[nodiscard]] bool is_valid() const { return !text_.empty(); }
  // May hold a signature or a password, so it must not be printed or stored.
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::string& host() const { return host_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  // Whether the scheme, the host and the port are the same.
  [[nodiscard]] bool has_origin_of(const Url& other) const { return origin_ == other.origin_; }

 private:
  std::string text_;
  std::string origin_;
  std::string host_;
  std::string path_;
};

// What the user typed, fit to be printed or stored. An address of any scheme loses its user name,
// password, query and fragment. Other text stays as it is.
std::string without_secrets(std::string_view typed);

std::string percent_encoded(std::string_view text);
std::string percent_decoded(std::string_view text);

}  // namespace checkpoint
