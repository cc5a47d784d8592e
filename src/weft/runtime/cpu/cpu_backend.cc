#include "weft/runtime/cpu/cpu_backend.h"

#include <cstring>
#include <deque>
#include <numeric>

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/cluster/cluster.h"
#include "weft/runtime/cpu/lower.h"
#include "weft/runtime/cpu/peers.h"
#include "weft/runtime/cpu/program.h"

namespace weft {
namespace {

// A device's threads and working memory. Executables run one at a time, so one arena serves them all.
class Device {
 public:
  explicit Device(int threads) : pool_(threads) {}
  ThreadPool& pool() { return pool_; }

  std::byte* Arena(int64_t bytes) {
    if (bytes > arena_bytes_) {
      arena_ = nullptr;
      arena_bytes_ = 0;
      arena_ = AllocateZeros(bytes);
      arena_bytes_ = bytes;
    }
    return arena_.get();
  }

 private:
  ThreadPool pool_;
  std::shared_ptr<std::byte> arena_;
  int64_t arena_bytes_ = 0;
};

// What the executables of one back end share.
struct Machine {
  Machine(int threads, int count) : threads_each(std::max(threads / count, 1)), drivers(count) {
    for (int i = 0; i < count; ++i) devices.emplace_back(threads_each);
  }

  int threads_each;
  ThreadPool
      drivers;  // A thread for each device, as they wait for each other. It is also the first of that one's pool.
  std::deque<Device> devices;
};

class CpuArray final : public DeviceArray {
 public:
  explicit CpuArray(std::vector<Array> shards) : shards_(std::move(shards)) {}
  const Array& shard(int local) const { return shards_[local]; }
  Array Read(int local) const override { return shards_[local]; }

  void Write(int local, const Array& shard) override {
    const Array& own = shards_[local];
    if (shard.dtype() != own.dtype() || shard.shape() != own.shape()) {
      Fail("{} cannot be written to {}", Describe(shard.dtype(), shard.shape()), Describe(own.dtype(), own.shape()));
    }
    if (shard.data() != own.data()) std::memcpy(own.data(), shard.data(), own.bytes());
  }

 private:
  std::vector<Array> shards_;
};

void Bind(std::span<const Buffer> buffers, int local, const Tensors& tensors, std::span<std::byte*> pointers) {
  Require(buffers.size() == tensors.size(), "{} arrays given for {} tensors", buffers.size(), tensors.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Array& array = dynamic_cast<const CpuArray&>(*buffers[i]).shard(local);
    if (array.dtype() != tensors[i].dtype() || array.shape() != tensors[i].shape()) {
      Fail("array {} is {}, but the graph has {}", i, Describe(array.dtype(), array.shape()), tensors[i]);
    }
    pointers[i] = array.data();
  }
}

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(std::shared_ptr<Machine> machine, const Function& function, const CompileOptions& options)
      : machine_(std::move(machine)),
        name_(options.name),
        function_(cpu::Lower(function)),
        donations_(options.donations),
        board_(static_cast<int>(machine_->devices.size())) {
    AddReplica();  // The others wait for the first run, which may never come.
  }

  int64_t working_bytes() const override { return replicas_[0].program.arena_bytes(); }

  void Run(std::span<const Buffer> arguments, std::span<const Buffer> results) override {
    while (replicas_.size() < machine_->devices.size()) AddReplica();
    for (int local = 0; local < std::ssize(replicas_); ++local) {
      Replica& replica = replicas_[local];
      Bind(arguments, local, function_.parameters, replica.program.parameters());
      Bind(results, local, function_.results, replica.program.results());
      replica.arena = machine_->devices[local].Arena(working_bytes());
    }
    for (const auto& [result, parameter] : donations_) {
      Require(results[result] == arguments[parameter], "result {} must be the array of argument {}", result, parameter);
    }
    if (!failed_) machine_->drivers.For(std::ssize(replicas_), [&](int64_t local, int) { RunOn(local); });
    if (failed_) std::rethrow_exception(failure_);
  }

  std::vector<OpTime> Profile() const override { return replicas_[0].program.Profile(); }

 private:
  // What one device has of its own.
  struct Replica {
    cpu::Program program;
    cpu::Peers peers;
    std::byte* arena = nullptr;
  };

  void AddReplica() {
    const auto device = static_cast<int>(cluster::Rank() * machine_->devices.size() + replicas_.size());
    replicas_.push_back({{function_, donations_, machine_->threads_each}, {board_, device}});
  }

  void RunOn(int64_t local) {
    Replica& replica = replicas_[local];
    try {
      const auto start = trace::Clock::now();
      replica.program.Run(replica.arena, machine_->devices[local].pool(), &replica.peers);
      if (trace::IsOn()) trace::Add({trace::Kind::kRun, replica.peers.device(), name_, start});
    } catch (const std::exception& error) {
      if (cluster::Size() > 1) cluster::Abort(1, error.what());  // Messages under way cannot be called back.
      if (!failed_.exchange(true)) failure_ = std::current_exception();
      board_.Close();
    }
  }

  std::shared_ptr<Machine> machine_;
  std::string name_;
  Function function_;
  std::vector<Donation> donations_;
  cpu::Switchboard board_;
  std::deque<Replica> replicas_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;  // The first, of which the others are consequences.
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, int devices)
      : devices_{devices * cluster::Size(), 1, std::vector<int>(devices)},
        sharers_(devices * cluster::SizeOnMachine()),
        machine_(std::make_shared<Machine>(threads, devices)) {
    std::iota(devices_.local.begin(), devices_.local.end(), devices * cluster::Rank());
  }

  std::string Describe() const override {
    const std::string threads = Counted(machine_->threads_each, "thread");
    if (devices_.count == 1) return fmt::format("CPU, {}, {}", threads, cpu::InstructionSet());
    return fmt::format("CPU, {} devices of {}{}, {}", devices_.count, threads,
                       cluster::Size() == 1 ? "" : fmt::format(" in {} processes", cluster::Size()),
                       cpu::InstructionSet());
  }

  const Devices& devices() const override { return devices_; }
  int64_t total_bytes() const override { return TotalMemory() / sharers_; }
  int64_t available_bytes() const override { return AvailableMemory() / sharers_; }

  std::unique_ptr<Executable> Compile(const Function& function, const CompileOptions& options) override {
    return std::make_unique<CpuExecutable>(machine_, function, options);
  }

  Buffer Put(std::vector<Array> shards, Memory /*memory*/) override {
    Require(shards.size() == devices_.local.size(), "{} shards given for {} devices", shards.size(),
            devices_.local.size());
    return std::make_shared<CpuArray>(std::move(shards));
  }

  std::unique_ptr<Backend> Part(int first, int count) const override {
    const int64_t own = std::ssize(devices_.local);
    Require(first >= 0 && count > 0 && first + count <= own, "this process has only {} devices", own);
    auto part = std::make_unique<CpuBackend>(machine_->threads_each * count, count);
    part->sharers_ = sharers_;
    return part;
  }

 private:
  Devices devices_;
  int sharers_;  // The devices in this machine's memory.
  std::shared_ptr<Machine> machine_;
};

}  // namespace

std::unique_ptr<Backend> MakeCpuBackend(int threads, int devices) {
  cluster::Rank();  // Joining the cluster settles which cores are this process's.
  return std::make_unique<CpuBackend>(threads > 0 ? threads : AvailableCores(), devices);
}

}  // namespace weft
