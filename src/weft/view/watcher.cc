#include "weft/view/watcher.h"

#include "weft/base/error.h"
#include "weft/config/words.h"

namespace weft::view {
namespace {

// Reading takes at most a twentieth of a core from the run.
constexpr double kRestForEachSecond = 19;

std::string EditionOf(std::span<const Case> cases) {
  std::string files;
  for (const Case& each : cases) {
    for (const Source& run : each.runs) {
      for (const FileInfo& file : run.files)
        files += fmt::format("{} {} {}\n", file.path.string(), file.size, file.modified);
    }
  }
  return std::to_string(std::hash<std::string>()(files));
}

// Another site can give its own name this machine's address, and so read the answers in a visitor's browser.
bool IsLoopbackName(std::string_view host) {
  return Contains("127.0.0.1|localhost|[::1]", Lower(host.ends_with(']') ? host : host.substr(0, host.rfind(':'))));
}

}  // namespace

Watcher::Watcher(std::vector<Path> paths, const Tolerance& tolerance, int port)
    : paths_(std::move(paths)),
      tolerance_(tolerance),
      server_("127.0.0.1", port, "--port NUMBER",
              [this](const PageServer::Request& request) { return Answer(request); }) {}

void Watcher::Refresh() {
  const double start = clock_.seconds();
  if (start < due_) return;
  try {
    const std::vector<Case> cases = FindCases(paths_);
    if (std::string edition = EditionOf(cases); edition != edition_) {
      data_ = MakeReport(cases, tolerance_).data;
      edition_ = std::move(edition);
    }
    fault_.clear();
  } catch (const std::exception& error) {
    fault_ = error.what();
  }
  due_ = clock_.seconds() + kRestForEachSecond * (clock_.seconds() - start);
}

PageServer::Page Watcher::Answer(const PageServer::Request& request) {
  if (!IsLoopbackName(request.host)) return {.body = "Ask for this page as localhost or 127.0.0.1\n", .status = 403};
  if (request.path == "/") return {PageWith(""), "text/html; charset=utf-8"};
  if (request.path != "/data") return {.body = "The report is at /\n", .status = 404};
  const std::scoped_lock lock(mutex_);
  Refresh();
  if (!fault_.empty()) return {.body = fault_, .status = 503};
  if (request.query == "edition=" + edition_) return {.status = 204};
  return {fmt::format(R"({{"edition":"{}","report":{}}})", edition_, data_), "application/json"};
}

}  // namespace weft::view
