#include "weft/hub/client.h"

#include <algorithm>
#include <optional>
#include <thread>

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/hub/digest.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kMostRedirects = 10;
constexpr int kMostRetries = 4;
constexpr int kMostPages = 2000;  // The hub puts a thousand entries on each.
constexpr size_t kMostPageBytes = 64 << 20;
constexpr std::chrono::seconds kLongestPause = 300s;  // The hub counts requests in windows of that length.
constexpr int64_t kAnnouncedBytes = 1 << 23;          // Smaller files arrive before anyone wonders.

int64_t BytesIn(const Path& path) {
  std::error_code failure;
  const auto bytes = static_cast<int64_t>(fs::file_size(path, failure));
  return failure ? 0 : bytes;
}

// From "abc" or W/"abc", quotes included.
std::string HashIn(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

void RequireAsPrivate(const std::string& from, const std::string& to) {
  Require(!OriginOf(from).starts_with("https:") || OriginOf(to).starts_with("https:"),
          "{} redirects to {}, which is not encrypted", OriginOf(from), OriginOf(to));
}

std::string PageOf(const HubName& name) { return (name.is_dataset ? "datasets/" : "") + name.repository; }

// Keeps a download's progress in the status line while it lasts.
class Progress {
 public:
  explicit Progress(const RemoteFile& file) : file_(file) {}
  ~Progress() { ShowStatus(""); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void Show(int64_t bytes) {
    if (Clock::now() - shown_ < 100ms) return;
    shown_ = Clock::now();
    const std::string total = file_.bytes < 0 ? "" : " of " + DescribeBytes(file_.bytes);
    ShowStatus(fmt::format("{}: {}{}", file_.name, DescribeBytes(bytes), total));
  }

 private:
  const RemoteFile& file_;
  Clock::time_point shown_;
};

}  // namespace

HubClient::HubClient(const HubSettings& settings, HubName name)
    : settings_(settings), name_(std::move(name)), http_(settings) {}

std::string HubClient::UrlOf(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, PageOf(name_), EscapeForUrl(revision),
                     EscapeForUrl(file, "/"));
}

HttpReply HubClient::Follow(HttpRequest request) {
  request.with_token = true;
  std::map<std::string, std::string> facts;  // The hub gives them with its redirect, and the store behind it does not.
  for (int hop = 0; hop <= kMostRedirects; ++hop) {
    const std::string origin = OriginOf(request.url);
    request.with_token = request.with_token && origin == OriginOf(settings_.endpoint);
    HttpReply reply = http_.Send(request);
    if (reply.status == 408 || reply.status == 429 || reply.status >= 500) {
      Unreachable error(fmt::format("{} answered HTTP {}", origin, reply.status));
      error.retry_after = std::min(std::chrono::seconds(reply.Number("retry-after")), kLongestPause);
      throw error;
    }
    for (const char* name : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
      if (reply.headers.contains(name)) facts.emplace(name, reply.headers[name]);
      if (facts.contains(name)) reply.headers[name] = facts[name];
    }
    if (reply.redirect.empty() || (!request.take && facts.size() == 3)) return reply;
    RequireAsPrivate(request.url, reply.redirect);
    request.url = reply.redirect;
  }
  Fail("{} redirects more than {} times", OriginOf(settings_.endpoint), kMostRedirects);
}

// The server's own words are left out, since they may quote the request and its token.
void HubClient::Refuse(const HttpReply& reply, const std::string& revision) const {
  const std::string code = reply.Header("x-error-code");
  const char* token = settings_.token.empty() ? "set HF_TOKEN to a token that may read it"
                                              : "check that your token (HF_TOKEN) is valid and may read it";
  if (code == "GatedRepo") {
    Fail("the repository is gated. Ask for access at https://huggingface.co/{}, and {}", PageOf(name_), token);
  }
  if (code == "RevisionNotFound") Fail("the repository has no branch, tag or commit '{}'", revision);
  if (code == "RepoNotFound" || reply.status == 401) {
    Fail("the hub shows no such repository. Check its name; if it is private, {}", token);
  }
  if (reply.status == 403) Fail("access is refused (HTTP 403). Check the repository's name, and {}", token);
  Fail("{} answered HTTP {}", OriginOf(settings_.endpoint), reply.status);
}

// Only failures in a row count: a long download on a poor line goes on for as long as it gets further.
void HubClient::Retry(const std::function<void()>& attempt, const std::function<int64_t()>& progress) const {
  int64_t furthest = progress();
  for (int retries = 0;; ++retries) {
    try {
      return attempt();
    } catch (const Unreachable& error) {
      if (progress() > furthest) retries = 0;
      if (retries == kMostRetries) throw;
      furthest = std::max(furthest, progress());
      Log("note: trying again, as {}", error.what());
      std::this_thread::sleep_for(
          std::max<std::chrono::milliseconds>(settings_.first_pause * (1 << retries), error.retry_after));
    }
  }
}

RemoteFile HubClient::Ask(const std::string& revision, const std::string& file, bool patient) {
  HttpReply reply;
  const auto ask = [&] { reply = Follow({.url = UrlOf(revision, file)}); };
  patient ? Retry(ask, [] { return 0; }) : ask();

  RemoteFile remote{.name = file, .commit = reply.Header("x-repo-commit")};
  const std::string code = reply.Header("x-error-code");
  if (reply.status == 404 && (code.empty() || code == "EntryNotFound")) {
    if (!IsSha1(remote.commit)) remote.commit.clear();
    return remote;
  }
  if (reply.status != 200 && reply.redirect.empty()) Refuse(reply, revision);
  remote.hash = HashIn(reply.Header(reply.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"));
  remote.bytes = reply.Number(reply.headers.contains("x-linked-size") ? "x-linked-size" : "content-length");
  Require(IsSha1(remote.commit) && (IsSha1(remote.hash) || IsSha256(remote.hash)),
          "{} gives no commit and hash to check the file by, as a hub does. Check HF_ENDPOINT and your proxy",
          OriginOf(settings_.endpoint));
  return remote;
}

void HubClient::Append(const std::string& url, const RemoteFile& file, const Path& partial) {
  std::optional<File> output(std::in_place, partial, File::Mode::kAppend);
  int64_t bytes = output->size();
  if (file.bytes >= 0 && bytes >= file.bytes) return;
  Progress progress(file);
  const auto take = [&](int64_t offset, std::string_view piece) {
    if (offset < bytes) output.emplace(partial, File::Mode::kCreate);
    bytes = offset + std::ssize(piece);
    Require(file.bytes < 0 || bytes <= file.bytes, "the server sends more than the file's {} bytes", file.bytes);
    output->Write(piece);
    progress.Show(bytes);
  };
  // Each try starts at the hub, because the address that it redirects to expires.
  const HttpReply reply = Follow({.url = url, .offset = bytes, .take = take});
  if (reply.status == 416) return;  // Nothing is left to fetch, and the hash will tell whether that is so.
  if (reply.status != 200 && reply.status != 206) {
    Require(OriginOf(url) == OriginOf(settings_.endpoint), "{} answered HTTP {} for {}", OriginOf(url), reply.status,
            file.name);
    Refuse(reply, file.commit);
  }
  Require<Unreachable>(bytes >= file.bytes, "the server stopped early");
}

void HubClient::Download(const RemoteFile& file, const Path& partial) {
  const int64_t before = BytesIn(partial);
  if (file.bytes >= kAnnouncedBytes) {
    Log("Downloading {} of {} ({}){}", file.name, name_.repository, DescribeBytes(file.bytes),
        before == 0 ? "" : ", from " + DescribeBytes(before));
  }
  try {
    Retry([&] { Append(UrlOf(file.commit, file.name), file, partial); }, [&] { return BytesIn(partial); });
  } catch (const Unreachable& error) {
    Fail("the download was cut after {}: {}. Run again to go on from there", DescribeBytes(BytesIn(partial)),
         error.what());
  }
  const std::string hash = IsSha1(file.hash) ? GitSha1(partial) : Sha256(partial);
  if (hash == file.hash) return;
  std::error_code failure;
  fs::remove(partial, failure);
  if (before > 0 && !failure) return Download(file, partial);  // The fault may be in what an earlier run left.
  Fail("the download is corrupt, and was discarded: its hash is {}, and the hub says {}", hash, file.hash);
}

void HubClient::Fetch(const std::string& url, const std::string& name, const Path& partial) {
  RemoveAll(partial);
  Log("Downloading {} from {}", name, OriginOf(url));
  Retry([&] { Append(url, {.name = name}, partial); }, [&] { return BytesIn(partial); });
}

HubClient::Page HubClient::GetPage(const std::string& url, const std::string& revision, bool patient) {
  Page page;
  const auto take = [&](int64_t /*offset*/, std::string_view piece) {
    page.text += piece;
    Require(page.text.size() <= kMostPageBytes, "{} answers with more than {}", OriginOf(url),
            DescribeBytes(kMostPageBytes));
  };
  const auto get = [&] {
    page.text.clear();
    const HttpReply reply = Follow({.url = url, .take = take});
    if (reply.status != 200) Refuse(reply, revision);
    page.next = NextPageIn(reply.Header("link"));
  };
  patient ? Retry(get, [] { return 0; }) : get();
  return page;
}

std::string HubClient::CommitOf(const std::string& revision, bool patient) {
  const std::string url =
      fmt::format("{}/api/{}/revision/{}?expand=sha", settings_.endpoint, PageOf(name_), EscapeForUrl(revision));
  return CommitIn(GetPage(url, revision, patient).text);
}

Listing HubClient::List(const std::string& commit) {
  Listing listing;
  std::string url =
      fmt::format("{}/api/{}/tree/{}?recursive=true&expand=false", settings_.endpoint, PageOf(name_), commit);
  for (int pages = 0; pages < kMostPages; ++pages) {
    const Page page = GetPage(url, commit, /*patient=*/true);
    AddPage(page.text, listing);
    if (page.next.empty()) return listing;
    RequireAsPrivate(url, page.next);
    url = page.next;
  }
  Fail("its list of files has more than {} pages", kMostPages);
}

}  // namespace weft
