#include "weft/train/run_lock.h"

#include <unistd.h>

#include <csignal>
#include <random>
#include <sstream>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/ticker.h"
#include "weft/cluster/cluster.h"

namespace weft {
namespace {

constexpr std::chrono::seconds kRenewal{3};
constexpr int kExpirySeconds = 30;

[[noreturn]] void RefuseTaken(const Path& folder) {
  Fail<UsageError>("another weft is training in {}. Wait for it, or name a new run with run_name=NAME",
                   folder.string());
}

}  // namespace

// A store has no locks. Its owner writes "host process nonce count" to an object, and keeps raising the count.
class RunLock::Lease {
 public:
  explicit Lease(const Path& folder)
      : path_(folder / ".lock"),
        name_(fmt::format("{} {} {} ", cluster::HostName(), getpid(), std::random_device()())) {
    if (const std::string found = Read(); !found.empty() && !HasEnded(found)) AwaitExpiry(found);
    WriteFile(path_, name_);
    renewal_.emplace(kRenewal, [this] { IfHeld([&] { WriteFile(path_, name_ + std::to_string(++count_)); }); });
  }

  ~Lease() {
    renewal_.reset();
    IfHeld([&] { RemoveAll(path_); });
  }

  void Confirm() const {
    Require<UsageError>(Read().starts_with(name_), "another weft has taken over {}, so this one stops",
                        path_.parent_path().string());
  }

 private:
  std::string Read() const { return Inspect(path_).exists() ? ReadFile(path_, 1 << 10) : ""; }

  static bool HasEnded(const std::string& owner) {
    std::string host;
    pid_t process = 0;
    std::istringstream(owner) >> host >> process;
    return host == cluster::HostName() && process > 0 && kill(process, 0) != 0 && errno == ESRCH;
  }

  // By this machine's clock alone, as the owner's and the store's may differ from it.
  void AwaitExpiry(const std::string& found) const {
    Log("Waiting up to {} seconds to see whether the run that holds {} is alive", kExpirySeconds, path_.string());
    for (int second = 0; second < kExpirySeconds; ++second) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      const std::string now = Read();
      if (now.empty()) return;
      if (now != found) RefuseTaken(path_.parent_path());
    }
  }

  void IfHeld(const std::function<void()>& action) const {
    try {
      Confirm();
      action();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next save confirms too, and reports it.
    }
  }

  Path path_;
  std::string name_;
  int64_t count_ = 0;
  std::optional<Ticker> renewal_;
};

RunLock::RunLock(const Path& folder) {
  if (IsUrl(folder)) {
    lease_ = std::make_unique<Lease>(folder);
    return;
  }
  MakeFolder(folder);
  if (!file_.emplace(folder, File::Mode::kRead).TryLock()) RefuseTaken(folder);
}

RunLock::~RunLock() = default;

void RunLock::Confirm() const {
  if (lease_) lease_->Confirm();
}

}  // namespace weft
