#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace weft {

// A child process. It is killed when this object ends and, on Linux, when the thread that made it does.
class Process {
 public:
  // `arguments` begins with the program's path. A silent process has /dev/null for its input and output.
  explicit Process(std::vector<std::string> arguments, bool silent = false);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Its status as a shell gives it, once it has ended.
  std::optional<int> Poll();
  int Wait();
  void Signal(int signal) const;

 private:
  void Reap(int options);

  pid_t id_;
  std::optional<int> status_;
};

}  // namespace weft
