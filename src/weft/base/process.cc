#include "weft/base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif
#ifdef __APPLE__
#include <crt_externs.h>
#include <mach-o/dyld.h>
#endif

#include <csignal>
#include <cstring>
#include <filesystem>

#include "weft/base/error.h"

namespace weft {
namespace {

std::vector<char*> PointersTo(std::vector<std::string>& arguments) {
  std::vector<char*> pointers(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = arguments[i].data();
  return pointers;
}

}  // namespace

#ifdef __APPLE__
std::string ProgramPath() {
  uint32_t size = 0;
  _NSGetExecutablePath(nullptr, &size);
  std::string path(size, '\0');
  _NSGetExecutablePath(path.data(), &size);
  return std::filesystem::canonical(path.c_str());
}
char** EnvironmentEntries() { return *_NSGetEnviron(); }
#else
std::string ProgramPath() { return std::filesystem::read_symlink("/proc/self/exe"); }
char** EnvironmentEntries() { return environ; }
#endif

Process::Process(std::vector<std::string> arguments, bool silent) {
  const std::vector<char*> pointers = PointersTo(arguments);
  id_ = fork();
  Require(id_ >= 0, "cannot start {}: {}", arguments[0], std::strerror(errno));
  if (id_ > 0) return;
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  if (const int null = silent ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1; null >= 0) {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, stream);
  }
  execv(pointers[0], pointers.data());
  _exit(127);
}

Process::Process(std::vector<std::string> arguments, int input, int output, int errors) : leads_group_(true) {
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, output, STDOUT_FILENO);
  if (errors != STDERR_FILENO) posix_spawn_file_actions_adddup2(&streams, errors, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&id_, arguments[0].c_str(), &streams, &attributes, PointersTo(arguments).data(),
                                EnvironmentEntries());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&streams);
  Require(error == 0, "cannot start {}: {}", arguments[0], std::strerror(error));
}

Process::~Process() {
  Signal(SIGKILL);
  Wait();
}

void Process::Reap(int options) {
  if (status_) return;
  int status = 0;
  const pid_t ended = waitpid(id_, &status, options);
  if (ended == id_) status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  if (ended < 0 && errno != EINTR) status_ = 127;
}

std::optional<int> Process::Poll() {
  Reap(WNOHANG);
  return status_;
}

int Process::Wait() {
  while (!status_) Reap(0);
  return *status_;
}

void Process::Signal(int signal) const {
  if (!status_) kill(leads_group_ ? -id_ : id_, signal);
}

}  // namespace weft
