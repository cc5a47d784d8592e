#include "weft/pjrt/client.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <new>
#include <numeric>

#include "weft/base/memory.h"
#include "weft/cluster/cluster.h"
#include "weft/pjrt/rendezvous.h"

namespace weft::pjrt {
namespace {

// One runs while the next waits on the device. More would only hold memory.
constexpr size_t kRunsInFlight = 2;

bool Spans(const Options& options) { return !options.alone && cluster::Size() > 1; }

std::shared_ptr<PJRT_Client> Create(const Plugin& plugin, const Options& options) {
  const std::vector<PJRT_NamedValue> named = ToNamedValues(options.create);
  PJRT_Client_Create_Args args{.create_options = named.data(), .num_options = named.size()};
  if (Spans(options)) LendStore(args);
  args =
      plugin.Call(fmt::format("open the devices of {}", plugin.path().string()), &PJRT_Api::PJRT_Client_Create, args);
  return plugin.Own(args.client, &PJRT_Api::PJRT_Client_Destroy, &PJRT_Client_Destroy_Args::client);
}

std::span<PJRT_Device* const> Addressable(const Plugin& plugin, PJRT_Client* client) {
  const auto list = plugin.Ask(&PJRT_Api::PJRT_Client_AddressableDevices, {.client = client});
  return {list.addressable_devices, list.num_addressable_devices};
}

DeviceInfo Inspect(const Plugin& plugin, PJRT_Device* device) {
  return Inspect(plugin, plugin.Ask(&PJRT_Api::PJRT_Device_GetDescription, {.device = device}).device_description);
}

// Of all processes.
std::span<PJRT_Device* const> DevicesToUse(const Plugin& plugin, PJRT_Client* client, const Options& options) {
  const auto own = Addressable(plugin, client);
  const auto all = plugin.Ask(&PJRT_Api::PJRT_Client_Devices, {.client = client});
  const std::string path = plugin.path().string();
  const size_t wanted = options.devices > 0 ? options.devices : own.size();
  Require(wanted <= own.size(), "devices={} is more than the {} that {} has here", wanted, own.size(), path);
  if (Spans(options)) {
    Require(all.num_devices > own.size(), "{} does not span processes. Start one process, and set devices", path);
    Require(wanted == own.size(), "devices={}, but in a cluster each process uses all its {}", wanted, own.size());
    return {all.devices, all.num_devices};
  }
  Require(options.devices > 0 || all.num_devices == own.size(),
          "only {} of the {} devices are on this machine. Start a process on each machine, with mpirun or srun",
          own.size(), all.num_devices);
  return own.first(wanted);
}

std::string PlatformName(const Plugin& plugin, PJRT_Client* client) {
  const auto platform = plugin.Ask(&PJRT_Api::PJRT_Client_PlatformName, {.client = client});
  return {platform.platform_name, platform.platform_name_size};
}

Compiler CompilerFor(const Plugin& plugin, PJRT_Client* client, const Options& options) {
  std::vector<DeviceInfo> devices;
  for (PJRT_Device* device : DevicesToUse(plugin, client, options)) devices.push_back(Inspect(plugin, device));
  return {options, PlatformName(plugin, client), std::move(devices)};
}

std::vector<DeviceInfo> OfEachProcess(const std::vector<DeviceInfo>& devices, int first, int count) {
  std::map<int, int> seen;
  std::vector<DeviceInfo> chosen;
  for (const DeviceInfo& device : devices) {
    const int local = seen[device.process]++;
    if (local >= first && local < first + count) chosen.push_back(device);
  }
  return chosen;
}

PJRT_Buffer_Type TypeOf(DType dtype) {
  constexpr PJRT_Buffer_Type kTypes[] = {PJRT_Buffer_Type_F32, PJRT_Buffer_Type_BF16, PJRT_Buffer_Type_F16,
                                         PJRT_Buffer_Type_S32};
  return kTypes[static_cast<int>(dtype)];
}

// Code for a CPU uses every instruction that the compiling one has.
std::string CpuFeatures() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("flags") || line.starts_with("Features")) return line;
  }
  return "";
}

}  // namespace

Client::Client(const Options& options)
    : plugin_(Plugin::Load(options.plugin)),
      client_(Create(plugin_, options)),
      compiler_(CompilerFor(plugin_, client_.get(), options)) {
  FindLocalDevices();
}

Client::Client(const Client& whole, const Options& options, int first, int count)
    : plugin_(whole.plugin_),
      client_(whole.client_),
      compiler_(options, PlatformName(plugin_, client_.get()), OfEachProcess(whole.compiler_.devices(), first, count)) {
  FindLocalDevices();
}

void Client::FindLocalDevices() {
  devices_ = {compiler_.target().devices, compiler_.slices(), {}};
  std::map<int, PJRT_Device*> own;
  for (PJRT_Device* device : Addressable(plugin_, client_.get())) own[Inspect(plugin_, device).id] = device;
  for (int number = 0; number < devices_.count; ++number) {
    const auto found = own.find(compiler_.devices()[number].id);
    if (found == own.end()) continue;
    devices_.local.push_back(number);
    local_.push_back(found->second);
  }
  Require(!local_.empty(), "{} gives this process no device", plugin_.path().string());
}

Client::~Client() {
  // After a failure the other processes may never join a run, and waiting for it would hide the cause.
  if (std::uncaught_exceptions() > 0 && std::ssize(local_) < devices_.count) {
    new (std::nothrow) auto(std::pair(client_, in_flight_));  // Left for the exit to free.
    return;
  }
  while (!in_flight_.empty()) {
    try {
      FinishOldestRun();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): whoever reads a result of that run has been told.
    }
  }
}

std::string Client::Identity() const {
  const auto version = plugin_.Ask(&PJRT_Api::PJRT_Client_PlatformVersion, {.client = client_.get()});
  std::string text =
      fmt::format("{}\n{}\n{}\n{}\n", plugin_.ApiVersion(), plugin_.build(),
                  std::string_view(version.platform_version, version.platform_version_size), compiler_.Describe());
  for (const char* name : {"XLA_FLAGS", "LIBTPU_INIT_ARGS"}) {
    const char* value = std::getenv(name);
    text += fmt::format("{}\n", value != nullptr ? value : "");
  }
  return text + (compiler_.target().platform == stablehlo::Platform::kCpu ? CpuFeatures() : "");
}

Client::Room Client::MeasureMemory() const {
  const int64_t sharing = std::ssize(local_) * cluster::SizeOnMachine();
  const Room host{TotalMemory() / sharing, AvailableMemory() / sharing};
  try {
    const auto stats = plugin_.Ask(&PJRT_Api::PJRT_Device_MemoryStats, {.device = local_[0]});
    return stats.bytes_limit_is_set ? Room{stats.bytes_limit, stats.bytes_limit - stats.bytes_in_use} : host;
  } catch (const Error&) {
    return host;  // A CPU keeps no count.
  }
}

PJRT_Memory* Client::PinnedMemory(int local) const {
  const auto list = plugin_.Ask(&PJRT_Api::PJRT_Device_AddressableMemories, {.device = local_[local]});
  for (PJRT_Memory* memory : std::span(list.memories, list.num_memories)) {
    const auto kind = plugin_.Ask(&PJRT_Api::PJRT_Memory_Kind, {.memory = memory});
    if (std::string_view(kind.kind, kind.kind_size) == "pinned_host") return memory;
  }
  Fail("{} has no pinned host memory. Turn off optimizer_memory_host_offload and parameter_memory_host_offload",
       plugin_.path().string());
}

DeviceBuffer Client::Upload(const Array& array, int local, Memory memory) const {
  const bool pinned = memory == Memory::kHost && compiler_.target().has_host_memory();
  const std::string_view action = "copy an array to the device";
  const auto out = plugin_.Call(action, &PJRT_Api::PJRT_Client_BufferFromHostBuffer,
                                {.client = client_.get(),
                                 .data = array.data(),
                                 .type = TypeOf(array.dtype()),
                                 .dims = array.shape().data(),
                                 .num_dims = array.shape().size(),
                                 .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall,
                                 .device = local_[local],
                                 .memory = pinned ? PinnedMemory(local) : nullptr});
  DeviceBuffer buffer = Own(out.buffer);
  plugin_.Await(action, plugin_.Own(out.done_with_host_buffer));
  return buffer;
}

void Client::Download(const DeviceBuffer& buffer, const Array& array) const {
  // Unless told, the plugin keeps the device's own order of dimensions, which on a TPU need not be ours.
  std::vector<int64_t> order(array.shape().size());
  std::iota(order.rbegin(), order.rend(), 0);
  PJRT_Buffer_MemoryLayout layout{.struct_size = PJRT_Buffer_MemoryLayout_STRUCT_SIZE,
                                  .tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE,
                                            .minor_to_major = order.data(),
                                            .minor_to_major_size = order.size()},
                                  .type = PJRT_Buffer_MemoryLayout_Type_Tiled};
  const std::string_view action = "get a result from the device";
  const auto out = plugin_.Call(action, &PJRT_Api::PJRT_Buffer_ToHostBuffer,
                                {.src = buffer.get(),
                                 .host_layout = &layout,
                                 .dst = array.data(),
                                 .dst_size = static_cast<size_t>(array.bytes())});
  if (out.event != nullptr) plugin_.Await(action, plugin_.Own(out.event));
}

Loaded Client::Compile(const Request& request, const std::string& name) const {
  return Own(plugin_
                 .Call("compile " + name, &PJRT_Api::PJRT_Client_Compile,
                       {.client = client_.get(),
                        .program = &request.program,
                        .compile_options = request.options.data(),
                        .compile_options_size = request.options.size()})
                 .executable);
}

Loaded Client::Load(std::string_view bytes) const {
  return Own(plugin_
                 .Call("load the executable", &PJRT_Api::PJRT_Executable_DeserializeAndLoad,
                       {.client = client_.get(),
                        .serialized_executable = bytes.data(),
                        .serialized_executable_size = bytes.size()})
                 .loaded_executable);
}

std::vector<DeviceBuffer> Client::Execute(const Loaded& executable, const std::string& name,
                                          std::span<PJRT_Buffer* const> arguments, size_t results_each) {
  while (in_flight_.size() >= kRunsInFlight) FinishOldestRun();
  const size_t count = local_.size();
  const size_t arguments_each = arguments.size() / count;
  std::vector<PJRT_Buffer*> results(count * results_each);
  std::vector<PJRT_Buffer* const*> argument_lists;
  std::vector<PJRT_Buffer**> result_lists;
  for (size_t local = 0; local < count; ++local) {
    argument_lists.push_back(arguments.data() + local * arguments_each);
    result_lists.push_back(results.data() + local * results_each);
  }
  std::vector<PJRT_Event*> events(count);
  Padded<PJRT_ExecuteOptions> options({.launch_id = ++launches_});  // By it, processes check that they run in step.
  Run run{"run " + name, executable};
  plugin_.Call(run.action, &PJRT_Api::PJRT_LoadedExecutable_Execute,
               {.executable = executable.get(),
                .options = &options.fields,
                .argument_lists = argument_lists.data(),
                .num_devices = count,
                .num_args = arguments_each,
                .output_lists = result_lists.data(),
                .device_complete_events = events.data()});
  for (PJRT_Event* event : events) run.done.push_back(plugin_.Own(event));
  in_flight_.push_back(std::move(run));
  std::vector<DeviceBuffer> owned;
  for (PJRT_Buffer* result : results) owned.push_back(Own(result));
  return owned;
}

void Client::FinishOldestRun() {
  const Run run = std::move(in_flight_.front());
  in_flight_.pop_front();
  for (const auto& event : run.done) plugin_.Await(run.action, event);
}

DeviceBuffer Client::Own(PJRT_Buffer* buffer) const {
  return plugin_.Own(buffer, &PJRT_Api::PJRT_Buffer_Destroy, &PJRT_Buffer_Destroy_Args::buffer);
}

Loaded Client::Own(PJRT_LoadedExecutable* executable) const {
  Loaded loaded = plugin_.Own(executable, &PJRT_Api::PJRT_LoadedExecutable_Destroy,
                              &PJRT_LoadedExecutable_Destroy_Args::executable);
  // Execute's lists are in this order, and another would hand each device its neighbour's shards.
  const auto list = plugin_.Ask(&PJRT_Api::PJRT_LoadedExecutable_AddressableDevices, {.executable = executable});
  Require(std::ranges::equal(std::span(list.addressable_devices, list.num_addressable_devices), local_),
          "{} put an executable on other devices than it was asked to", plugin_.path().string());
  return loaded;
}

}  // namespace weft::pjrt
