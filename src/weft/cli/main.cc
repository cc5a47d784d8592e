#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <new>
#include <vector>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/version.h"
#include "weft/checkpoint/checksums.h"
#include "weft/cli/commands.h"
#include "weft/cli/help.h"
#include "weft/cluster/agree.h"
#include "weft/weft.h"

namespace weft {
namespace {

bool IsHelpFlag(std::string_view argument) { return argument == "--help" || argument == "-h"; }

int Dispatch(std::span<const std::string> args) {
  if (args.empty()) return HelpCommand(args);
  if (IsHelpFlag(args[0])) return HelpCommand(args.subspan(1));
  if (args[0] == "--version") {
    std::cout << "weft " << Version() << '\n';
  } else if (std::ranges::any_of(args, IsHelpFlag)) {
    std::cout << Help(FindCommand(args[0]));
  } else {
    const Command& command = FindCommand(args[0]);
    Require<UsageError>(command.spans_processes || cluster::Size() == 1,
                        "weft {} runs in one process, and {} were started. Run it without a launcher", command.name,
                        cluster::Size());
    return command.run(args.subspan(1));
  }
  return 0;
}

void FlushOutput() {
  errno = 0;
  const bool written = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
  const std::string cause = errno == 0 ? "" : fmt::format(": {}", std::strerror(errno));
  Require(written, "cannot write to standard output{}", cause);
}

// Joining the cluster may itself fail, and then there is nobody to tell.
bool has_company = false;

int Complain(std::string_view message, int status) {
  if (has_company) cluster::Abort(status, message);
  ShowStatus("");
  Log("error: {}", message);
  SyncLog();
  return status;
}

}  // namespace

int RunCommandLine(std::span<const std::string> args) {
  // A closed pipe or a limit on file size then fails the write, which is reported, instead of killing the run.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    has_company = cluster::Size() > 1;
    if (!cluster::IsFirst()) MuteLog();
    const int status = Dispatch(args);
    FlushOutput();
    SyncLog();
    cluster::Leave();
    return status;
  } catch (const UsageError& error) {
    return Complain(error.what(), 2);
  } catch (const Damaged& error) {
    return Complain(fmt::format("{}. Name an earlier checkpoint, or put back a good copy", error.what()), 1);
  } catch (const std::bad_alloc&) {
    return Complain("out of memory", 1);
  } catch (const std::exception& error) {
    return Complain(error.what(), 1);
  }
}

}  // namespace weft
