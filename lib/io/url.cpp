#include "io/url.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <memory>
#include <new>

#include "base/text.h"

namespace checkpoint {
namespace {

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

std::string part_of_url(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0) != CURLUE_OK)
    return "";
  return CurlText(text, curl_free).get();
}

}  // namespace

Url Url::follow(std::string_view reference) const {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  if (!url) throw std::bad_alloc();
  if (is_valid()) curl_url_set(url.get(), CURLUPART_URL, text_.c_str(), 0);
  if (reference.empty() ||
      curl_url_set(url.get(), CURLUPART_URL, std::string(reference).c_str(), 0) != CURLUE_OK)
    return {};
  const std::string scheme = part_of_url(url.get(), CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return {};
  Url result;
  result.text_ = reference.starts_with(scheme + "://") ? std::string(reference)
                                                       : part_of_url(url.get(), CURLUPART_URL);
  result.host_ = part_of_url(url.get(), CURLUPART_HOST);
  result.path_ = part_of_url(url.get(), CURLUPART_PATH);
  result.origin_ = fmt::format("{} {} {}", scheme, lowercase(result.host_),
                               part_of_url(url.get(), CURLUPART_PORT));
  return result;
}

std::string without_secrets(std::string_view typed) {
  constexpr std::string_view kAfterScheme = "://";
  const std::size_t scheme = typed.find(kAfterScheme);
  if (scheme == std::string_view::npos) return std::string(typed);
  const std::string_view start = typed.substr(0, scheme + kAfterScheme.size());
  std::string_view rest = typed.substr(start.size());
  // A password may hold a slash or a question mark. After a slash with no colon before it, an @
  // begins a revision instead.
  const bool has_password = rest.find(':') < rest.find_first_of("/@");
  const std::size_t host = rest.find('/', has_password ? rest.find('@') : 0);
  if (const std::size_t at = rest.rfind('@', host); at != std::string_view::npos)
    rest.remove_prefix(at + 1);
  return std::string(start).append(rest.substr(0, rest.find_first_of("?#")));
}

std::string percent_encoded(std::string_view text) {
  const CurlText encoded(curl_easy_escape(nullptr, std::string(text).c_str(), 0), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

std::string percent_decoded(std::string_view text) {
  const CurlText decoded(curl_easy_unescape(nullptr, std::string(text).c_str(), 0, nullptr),
                         curl_free);
  if (!decoded) throw std::bad_alloc();
  return decoded.get();
}

}  // namespace checkpoint
