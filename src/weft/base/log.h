#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "weft/base/files.h"

namespace weft {

// Writes a line to standard error, and to the log file if there is one.
void LogLine(std::string_view line);

template <class... Args>
void Log(fmt::format_string<Args...> message, Args&&... args) {
  LogLine(fmt::format(message, std::forward<Args>(args)...));
}

// "1 thread", or "2 threads".
inline std::string Counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// Appends the lines logged so far to the file, and all later ones.
void LogToFile(const Path& path);

// Makes that file complete, which in a store it otherwise is only now and then.
void SyncLog();

// Completes and closes it, and forgets the lines that were kept for one. For a program that makes several runs.
void CloseLog();

// From now on this process shows and logs nothing, since another speaks for it.
void MuteLog();

// Keeps `status` below the log on a terminal, until the next call. An empty one clears it. A pipe gets nothing.
void ShowStatus(std::string_view status);

}  // namespace weft
