#include "weft/hub/names.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr size_t kLongestWord = 96;
constexpr size_t kLongestPathPart = 255;

bool IsHex(std::string_view text) { return text.find_first_not_of("0123456789abcdef") == text.npos; }

bool EveryPart(std::string_view path, bool (*test)(std::string_view)) {
  const auto passes = [&](const auto& part) { return test({part.begin(), part.end()}); };
  return !path.empty() && std::ranges::all_of(std::views::split(path, '/'), passes);
}

// The cache joins owner and name with "--", so neither may hold that or make it.
bool IsOwnerOrName(std::string_view word) {
  const auto is_plain = [](unsigned char letter) { return letter < 0x80 && (std::isalnum(letter) || letter == '_'); };
  const auto is_allowed = [&](char letter) { return is_plain(letter) || letter == '-' || letter == '.'; };
  return !word.empty() && word.size() <= kLongestWord && is_plain(word.front()) && is_plain(word.back()) &&
         std::ranges::all_of(word, is_allowed) && word.find("--") == word.npos && word.find("..") == word.npos;
}

bool IsPathPart(std::string_view part) {
  const auto is_odd = [](unsigned char letter) { return letter < ' ' || letter == 0x7f || letter == '\\'; };
  return !part.empty() && part.size() <= kLongestPathPart && part != "." && part != ".." &&
         std::ranges::none_of(part, is_odd);
}

HubName Split(std::string_view name) {
  const size_t at = name.find('@');
  return {std::string(name.substr(0, at)), std::string(at == name.npos ? "main" : name.substr(at + 1))};
}

bool IsValid(const HubName& name) {
  return std::ranges::count(name.repository, '/') <= 1 && EveryPart(name.repository, IsOwnerOrName) &&
         StaysInside(name.revision);
}

}  // namespace

HubName ParseHubName(std::string_view name) {
  HubName parsed = Split(name.starts_with(kHubScheme) ? name.substr(kHubScheme.size()) : "");
  Require<UsageError>(IsValid(parsed),
                      "{:?} is not a model on the hub: write hf://owner/name, or hf://owner/name@revision", name);
  return parsed;
}

HubName ParseDatasetName(std::string_view name) {
  HubName parsed = Split(name);
  Require<UsageError>(IsValid(parsed), "{:?} is neither a folder nor a data set on the hub, as in owner/name", name);
  parsed.is_dataset = true;
  return parsed;
}

bool StaysInside(std::string_view name) { return EveryPart(name, IsPathPart); }

bool IsSha1(std::string_view text) { return text.size() == 40 && IsHex(text); }

bool IsSha256(std::string_view text) { return text.size() == 64 && IsHex(text); }

}  // namespace weft
