#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace weft {

// Of this process: the file that it runs, and its variables as NAME=VALUE, of which the last is null.
std::string ProgramPath();
char** EnvironmentEntries();

// A child process. It is killed when this object ends and, on Linux, when the thread that made it does.
class Process {
 public:
  // `arguments` begins with the program's path. A silent process has /dev/null for its input and output.
  explicit Process(std::vector<std::string> arguments, bool silent = false);

  // With these open files for its input, output and errors, and in a group of its own, which is killed with it. It
  // starts without a copy of this process's memory, and so outlives a thread or a process that is killed.
  Process(std::vector<std::string> arguments, int input, int output, int errors = 2);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Its status as a shell gives it, once it has ended.
  std::optional<int> Poll();
  int Wait();
  void Signal(int signal) const;

 private:
  void Reap(int options);

  pid_t id_ = 0;
  bool leads_group_ = false;
  std::optional<int> status_;
};

}  // namespace weft
