#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weft/graph/tensor.h"
#include "weft/runtime/op_time.h"

namespace weft {

// Devices are numbered across all processes, slice by slice, in the order of the mesh.
struct Devices {
  int count = 1;
  int slices = 1;
  std::vector<int> local{0};  // Those that this process drives.
};

// A value of a per-device graph: one shard on each local device. `local` indexes Devices::local.
class DeviceArray {
 public:
  virtual ~DeviceArray() = default;

  // Waits for the run that makes the value. On the CPU the result is the shard itself, and elsewhere a copy.
  virtual Array Read(int local = 0) const = 0;

  // The array may be changed once this returns.
  virtual void Write(int local, const Array& shard) = 0;
};
using Buffer = std::shared_ptr<DeviceArray>;

enum class Memory : uint8_t { kDevice, kHost };

// A result that replaces a parameter and takes its memory: optimizer state, or a cache.
struct Donation {
  int result;
  int parameter;
};

struct CompileOptions {
  std::vector<Donation> donations;
  std::vector<int> on_host;  // Parameters that stay in Memory::kHost between runs, as do the results that replace them.
  std::string name = "function";
};

// A compiled function, which every device runs on its own shards.
class Executable {
 public:
  virtual ~Executable() = default;

  // The memory that a run needs on a device besides its arguments and results. Known before any is allocated.
  virtual int64_t working_bytes() const = 0;

  // Fills `results`, perhaps after it returns. A donated result must be the same buffer as its argument.
  // On the CPU, no run after the first allocates.
  virtual void Run(std::span<const Buffer> arguments, std::span<const Buffer> results) = 0;

  // Times over all runs so far.
  virtual std::vector<OpTime> Profile() const = 0;
};

// Something that runs graphs. Its executables and buffers may outlive it. Executables run one at a time.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string Describe() const = 0;
  virtual const Devices& devices() const = 0;

  // What one device could hold at most, and what it could still take now.
  virtual int64_t total_bytes() const = 0;
  virtual int64_t available_bytes() const = 0;

  // Whether Compile takes too long to be tried on one graph after another.
  virtual bool compiles_slowly() const { return false; }

  virtual std::unique_ptr<Executable> Compile(const Function& function, const CompileOptions& options) = 0;

  // A buffer of these shards, one for each local device. The CPU takes the arrays themselves.
  virtual Buffer Put(std::vector<Array> shards, Memory memory) = 0;

  // `count` of each process's devices, from its `first` on, as a back end of their own. That numbers them from 0, and
  // may run beside another part. Buffers do not pass between back ends.
  virtual std::unique_ptr<Backend> Part(int first, int count) const;

  // A buffer of zeros, to write to or to pass for a result.
  Buffer Zeros(const Type& type, Memory memory = Memory::kDevice);

  // The same array on every device, for runs that only read it.
  Buffer Share(const Array& array);
};

// Compiles and runs a function once, with the same arguments on every device. The results are the first local one's.
std::vector<Array> Evaluate(Backend& backend, const Function& function, std::span<const Array> arguments);

}  // namespace weft
