#include "weft/base/log.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>
#include <optional>
#include <string>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr size_t kMostEarlyBytes = 1 << 20;
constexpr std::string_view kEraseLine = "\r\033[K";

struct Logger {
  std::mutex mutex;
  std::optional<File> file;
  std::string early;  // What was logged before there was a file.
  std::string status;
  bool muted = false;
};

Logger& TheLogger() {
  static Logger logger;
  return logger;
}

// A closed terminal or pipe must not end a run.
void Print(const std::string& text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

// Errors are reported through the log, so it cannot throw one.
void TryOnFile(Logger& logger, const auto& action) {
  try {
    if (logger.file) action(*logger.file);
  } catch (const Error& error) {
    logger.file.reset();
    Print(fmt::format("warning: the log file ends here: {}\n", error.what()));
  }
}

}  // namespace

void LogLine(std::string_view line) {
  Logger& logger = TheLogger();
  const std::scoped_lock lock(logger.mutex);
  if (logger.muted) return;
  const std::string text = fmt::format("{}\n", line);
  Print(fmt::format("{}{}{}", logger.status.empty() ? "" : kEraseLine, text, logger.status));
  if (!logger.file) {
    if (logger.early.size() < kMostEarlyBytes) logger.early += text;
    return;
  }
  TryOnFile(logger, [&](File& file) { file.Write(text); });
}

void SyncLog() {
  Logger& logger = TheLogger();
  const std::scoped_lock lock(logger.mutex);
  TryOnFile(logger, [](File& file) { file.Sync(); });
}

void LogToFile(const Path& path) {
  Logger& logger = TheLogger();
  const std::scoped_lock lock(logger.mutex);
  logger.file.emplace(path, File::Mode::kAppend).Write(std::exchange(logger.early, {}));
}

void CloseLog() {
  SyncLog();
  Logger& logger = TheLogger();
  const std::scoped_lock lock(logger.mutex);
  logger.file.reset();
  logger.early.clear();
}

void MuteLog() {
  Logger& logger = TheLogger();
  const std::scoped_lock lock(logger.mutex);
  logger.muted = true;
}

void ShowStatus(std::string_view status) {
  if (isatty(STDERR_FILENO) == 0) return;
  winsize window{};
  const size_t width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
  Logger& logger = TheLogger();
  const std::scoped_lock lock(logger.mutex);
  if (logger.muted) return;
  logger.status = status.substr(0, width - 1);  // A line that wrapped could not be erased.
  Print(fmt::format("{}{}", kEraseLine, logger.status));
}

}  // namespace weft
