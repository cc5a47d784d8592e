#pragma once

#include <deque>

#include "weft/pjrt/compiler.h"

namespace weft::pjrt {

using DeviceBuffer = std::shared_ptr<PJRT_Buffer>;
using Loaded = std::shared_ptr<PJRT_LoadedExecutable>;

// A plugin's hold on its devices. It must outlive the buffers and executables that it gives out.
class Client {
 public:
  explicit Client(const Options& options);
  Client(const Client& whole, const Options& options, int first, int count);  // Over some of its devices.
  ~Client();

  const Plugin& plugin() const { return plugin_; }
  const Compiler& compiler() const { return compiler_; }
  const Devices& devices() const { return devices_; }

  // All but the module and the options that bears on what Compile makes.
  std::string Identity() const;

  struct Room {
    int64_t total, available;
  };
  Room MeasureMemory() const;

  // `local` indexes Devices::local. Each returns once the array is no longer in use.
  DeviceBuffer Upload(const Array& array, int local, Memory memory) const;
  void Download(const DeviceBuffer& buffer, const Array& array) const;

  Loaded Compile(const Request& request, const std::string& name) const;
  Loaded Load(std::string_view bytes) const;

  // Starts a run. The arguments and the results are listed device by device.
  std::vector<DeviceBuffer> Execute(const Loaded& executable, const std::string& name,
                                    std::span<PJRT_Buffer* const> arguments, size_t results_each);

 private:
  struct Run {
    std::string action;
    Loaded executable;
    std::vector<std::shared_ptr<PJRT_Event>> done;
  };

  void FindLocalDevices();
  DeviceBuffer Own(PJRT_Buffer* buffer) const;
  Loaded Own(PJRT_LoadedExecutable* executable) const;
  PJRT_Memory* PinnedMemory(int local) const;
  void FinishOldestRun();

  const Plugin& plugin_;
  std::shared_ptr<PJRT_Client> client_;
  Compiler compiler_;
  Devices devices_;
  std::vector<PJRT_Device*> local_;
  std::deque<Run> in_flight_;
  int launches_ = 0;
};

}  // namespace weft::pjrt
