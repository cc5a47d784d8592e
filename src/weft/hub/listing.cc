#include "weft/hub/listing.h"

#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"
#include "weft/hub/names.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr int64_t kLargestFile = int64_t{1} << 42;  // So that no sum of sizes overflows.

// The library's messages are left out, since they quote the text, and a server's may quote the token.
template <class Read>
auto ReadAnswer(std::string_view text, const Read& read) {
  RequireShallow(text, kMostJsonNesting, "answer");
  try {
    return read(Json::parse(text));
  } catch (const Json::exception&) {
    Fail("the answer is not what a hub gives. Check HF_ENDPOINT and your proxy");
  }
}

void Add(const std::string& name, ListedFile file, Listing& listing) {
  Require(StaysInside(name), "the hub lists a file named {:?}, which is not inside the repository", name);
  Require(file.bytes >= 0 && file.bytes <= kLargestFile, "the hub gives {} an impossible size", name);
  listing[name] = std::move(file);
}

}  // namespace

void AddPage(std::string_view json, Listing& listing) {
  ReadAnswer(json, [&](const Json& page) {
    for (const Json& entry : page.get_ref<const Json::array_t&>()) {
      if (entry.at("type") != "file") continue;
      const auto large = entry.find("lfs");
      const std::string sha256 = large != entry.end() && large->is_object() ? large->value("oid", "") : "";
      Add(entry.at("path"), {entry.at("size"), entry.at("oid"), sha256, entry.value("xetHash", "")}, listing);
    }
  });
}

std::string CommitIn(std::string_view json) {
  std::string commit = ReadAnswer(json, [](const Json& about) { return about.at("sha").get<std::string>(); });
  Require(IsSha1(commit), "the answer names no commit, as a hub's does. Check HF_ENDPOINT and your proxy");
  return commit;
}

std::string NextPageIn(std::string_view link) {
  const size_t relation = std::min(link.find("rel=\"next\""), link.find("rel=next"));
  if (relation == link.npos) return "";
  const size_t close = link.rfind('>', relation);
  const size_t open = link.rfind('<', close);
  Require(close != link.npos && open != link.npos, "the link to the next page of files has no address");
  return std::string(link.substr(open + 1, close - open - 1));
}

std::string ToCachedJson(const Listing& listing) {
  Json files = Json::object();
  for (const auto& [name, file] : listing) {
    Json& entry = files[name] = {{"size", file.bytes}, {"blob_id", file.blob_id}};
    if (!file.sha256.empty()) entry.update({{"lfs_sha256", file.sha256}, {"lfs_size", file.bytes}});
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
  }
  return Json{{"format_version", 1}, {"files", std::move(files)}}.dump();
}

std::optional<Listing> FromCachedJson(std::string_view json) {
  try {
    return ReadAnswer(json, [](const Json& cached) -> std::optional<Listing> {
      if (cached.at("format_version") != 1) return std::nullopt;
      Listing listing;
      for (const auto& [name, entry] : cached.at("files").get_ref<const Json::object_t&>()) {
        Add(name, {entry.value("size", int64_t{0}), entry.value("blob_id", ""), entry.value("lfs_sha256", "")},
            listing);
      }
      return listing;
    });
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace weft
