#include "weft/hub/settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <initializer_list>

#include "weft/base/certificates.h"
#include "weft/base/environment.h"
#include "weft/base/error.h"

namespace weft {
namespace {

constexpr int64_t kMostTokenBytes = 1 << 16;
constexpr double kLongestTimeout = 30'000;  // Seconds. Some of libcurl's limits have 16 bits.

Path PathVariable(std::initializer_list<const char*> names, const Path& fallback) {
  std::string path = Variable(names, fallback.string());
  if (path != "~" && !path.starts_with("~/")) return path;
  std::string home = Variable({"HOME"});
  if (const passwd* user = home.empty() ? getpwuid(getuid()) : nullptr) home = user->pw_dir;
  Require(!home.empty(), "there is no home folder to keep the hub's files in: set HF_HOME");
  return home + path.substr(1);
}

bool Flag(std::initializer_list<const char*> names) {
  const std::string value = Variable(names);
  const auto is_value = [&](const char* word) { return strcasecmp(word, value.c_str()) == 0; };
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "on", "yes", "true"}, is_value);
}

void ReadTimeout(const char* name, std::chrono::seconds& timeout) {
  const std::string text = Variable({name}, "0");
  double seconds = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), seconds).ptr;
  Require(*end == '\0' && seconds >= 0, "{} is {:?}, which is not a number of seconds", name, text);
  if (seconds > 0) timeout = std::chrono::seconds(static_cast<int64_t>(std::clamp(seconds, 1.0, kLongestTimeout)));
}

std::string ReadToken(const Path& home) {
  if (Flag({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const Path file = PathVariable({"HF_TOKEN_PATH"}, home / "token");
  if (token.empty() && access(file.c_str(), R_OK) == 0 && IsFile(file)) token = ReadFile(file, kMostTokenBytes);
  return token;
}

}  // namespace

void HubSettings::SetToken(std::string text) {
  token = std::move(text);
  std::erase_if(token, [](unsigned char letter) { return letter <= ' '; });  // A line end would start a new header.
}

HubSettings HubSettings::FromEnvironment() {
  const Path home = PathVariable({"HF_HOME"}, Path(Variable({"XDG_CACHE_HOME"}, "~/.cache")) / "huggingface");
  HubSettings settings{
      .endpoint = Variable({"HF_ENDPOINT"}, "https://huggingface.co"),
      .cache = PathVariable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
      .offline = Flag({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
      .ca_file = TrustedAuthorities(),
      .ca_folder = Variable({"SSL_CERT_DIR"}),
  };
  settings.SetToken(ReadToken(home));
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  Require(settings.endpoint.starts_with("https://") || settings.endpoint.starts_with("http://"),
          "HF_ENDPOINT must start with https:// or http://");
  ReadTimeout("HF_HUB_ETAG_TIMEOUT", settings.answer_timeout);
  ReadTimeout("HF_HUB_DOWNLOAD_TIMEOUT", settings.stall_timeout);
  return settings;
}

}  // namespace weft
