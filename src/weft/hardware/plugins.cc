#include "weft/hardware/plugins.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "weft/base/environment.h"
#include "weft/base/log.h"
#include "weft/cluster/cluster.h"

namespace weft {
namespace {

constexpr float kGpuMemoryFraction = 0.9F;  // The rest is for NCCL and the driver.

bool Exists(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// The tree that has this library as lib/weft/libweft.so, if it is installed.
Path InstalledTree() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&Exists), &library) == 0) return {};
  return Path(library.dli_fname).lexically_normal().parent_path().parent_path().parent_path();
}

bool IsPythonPackage(const Path& tree) { return !tree.empty() && Exists(tree / "py.typed"); }

std::string FirstWord(const Path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

bool HasTpu(const Path& root) {
  constexpr std::string_view kGoogle = "0x1ae0";
  constexpr std::string_view kChips[] = {"0x0027", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"};  // v3 to 7x.
  std::error_code ignored;
  return std::ranges::any_of(
      std::filesystem::directory_iterator(root / "sys/bus/pci/devices", ignored), [&](const Path& device) {
        return FirstWord(device / "vendor") == kGoogle && std::ranges::count(kChips, FirstWord(device / "device")) > 0;
      });
}

int64_t CountGpus(const Path& root) {
  if (!Exists(root / "dev/nvidiactl") && !Exists(root / "dev/dxg")) return 0;  // The second is WSL's.
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    const std::string_view list = visible;
    return list.empty() || list.starts_with('-') ? 0 : std::ranges::count(list, ',') + 1;
  }
  std::error_code ignored;
  const auto count =
      std::ranges::count_if(std::filesystem::directory_iterator(root / "dev", ignored), [](const Path& p) {
        const std::string name = p.filename();
        return name.starts_with("nvidia") && name.size() > 6 && name.find_first_not_of("0123456789", 6) == name.npos;
      });
  return count > 0 || !Exists(root / "dev/dxg") ? count : 1;
}

// A plugin must be given its options before it says what it drives. Empty if nothing tells.
std::string PlatformOf(const Config& config) {
  if (!config.hardware.empty()) return config.hardware == "gpu_multiprocess" ? "gpu" : config.hardware;
  const std::string name = Path(config.pjrt_plugin).filename();
  for (const auto& [word, platform] : {std::pair("tpu", "tpu"), {"cuda", "gpu"}, {"gpu", "gpu"}, {"cpu", "cpu"}}) {
    if (name.find(word) != name.npos) return platform;
  }
  return "";
}

std::string BestPlatform() {
  for (const char* platform : {"tpu", "gpu"}) {
    if (!IsPresent(platform)) continue;
    if (Exists(PluginPath(platform))) return platform;
    Log("warning: this machine has a {}, but Weft runs on its CPU. {} installs the plugin, and hardware=cpu "
        "silences this",
        platform, PluginInstaller(platform));
  }
  return "cpu";
}

// Each machine chooses by what it finds, and processes on different back ends would wait for each other for ever.
void CheckAllAgree(const std::string& choice) {
  const Strings choices = cluster::AllGather(choice);
  for (size_t rank = 1; rank < choices.size(); ++rank) {
    Require(choices[rank] == choices[0],
            "rank 0 would run on {} and rank {} on {}. Set hardware, and install its plugin on every machine",
            choices[0], rank, choices[rank]);
  }
}

pjrt::Options OptionsOf(const Config& config, std::string_view platform) {
  pjrt::Options options{.plugin = config.pjrt_plugin.empty() ? PluginPath(platform) : Path(config.pjrt_plugin),
                        .fused_attention = config.attention != "dot_product",
                        .precision = config.matmul_precision == "bfloat16" ? "DEFAULT"
                                     : config.matmul_precision == "high"   ? "HIGH"
                                                                           : "HIGHEST",
                        .xla_flags = config.compile_xla_flags,
                        .cache = config.jax_cache_dir,
                        .dump = config.dump_hlo ? config.dump_hlo_local_dir : "",
                        .saved_step = config.compiled_trainstep_file};
  Require(!config.pjrt_plugin.empty() || Exists(options.plugin),
          "there is no plugin at {}. {} installs it, or set pjrt_plugin", options.plugin.string(),
          PluginInstaller(platform));
  if (config.jax_cache_dir.starts_with("~/")) {
    const Path home = Variable({"HOME"});
    options.cache = home.empty() ? home : home / config.jax_cache_dir.substr(2);
  }
  return options;
}

// Processes on one machine split its GPUs, unless the launcher has already shown each only its own.
std::vector<int64_t> OwnGpus(int64_t wanted, bool alone) {
  const int64_t visible = CountGpus("/");
  const int64_t sharing = alone ? 1 : cluster::SizeOnMachine();
  const int64_t each = wanted > 0 ? wanted : std::max<int64_t>(visible / sharing, 1);
  const bool split = sharing > 1 && each * sharing <= visible;
  Require(split || sharing == 1 || !Variable({"CUDA_VISIBLE_DEVICES"}).empty(),
          "{} processes with {} GPUs each do not fit on this machine's {}. Start fewer, or lower devices", sharing,
          each, visible);
  std::vector<int64_t> own;
  for (int64_t i = 0; i < each; ++i) own.push_back(i + (split ? each * cluster::RankOnMachine() : 0));
  return own;
}

float GpuMemoryFraction() {
  for (const char* name : {"XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"}) {
    const std::string text = Variable({name});
    if (text.empty()) continue;
    char* end = nullptr;
    const float fraction = std::strtof(text.c_str(), &end);
    Require<UsageError>(*end == '\0' && fraction > 0 && fraction <= 1, "{} is '{}', not a fraction such as 0.8", name,
                        text);
    return fraction;
  }
  return kGpuMemoryFraction;
}

// Without these, libtpu asks a cloud's metadata server what it runs on.
void KeepTpuOffline(const std::string& topology) {
  setenv("TPU_SKIP_MDS_QUERY", "1", 1);
  setenv("TPU_ACCELERATOR_TYPE", topology.c_str(), 0);
  setenv("TPU_WORKER_ID", "0", 0);
  setenv("TPU_WORKER_HOSTNAMES", "localhost", 0);
  setenv("ALLOW_MULTIPLE_LIBTPU_LOAD", "1", 0);  // Its lock guards chips, of which we take none.
}

// XLA's description of a GPU is one of the texts inside the plugin, which has no call that gives them out.
std::string GpuDescription(const Path& plugin, std::string_view chip) {
  const std::map<std::string_view, std::string_view> products{
      {"a100", "NVIDIA A100-SXM4-80GB"}, {"h100", "NVIDIA H100 80GB HBM3"}, {"b200", "NVIDIA B200"}};
  const std::string mark = fmt::format("\ndevice_description_str: \"{}\"", products.at(chip));
  constexpr int64_t kBlock = 1 << 22;
  constexpr int64_t kOverlap = 1 << 16;  // Longer than any of the texts.
  const File file(plugin, File::Mode::kRead);
  std::string block(kBlock + kOverlap, '\0');
  for (int64_t offset = 0; offset < file.size(); offset += kBlock) {
    const std::string_view bytes(block.data(), file.ReadAt(offset, std::as_writable_bytes(std::span(block))));
    const size_t found = bytes.find(mark);
    const size_t begin = bytes.rfind('\0', found);
    const size_t end = bytes.find('\0', found);
    if (begin != bytes.npos && end != bytes.npos) return std::string(bytes.substr(begin + 1, end - begin - 1));
  }
  Fail("{} has no description of an {}. {} installs a plugin that does", plugin.string(), products.at(chip),
       PluginInstaller("gpu"));
}

}  // namespace

bool IsPresent(std::string_view platform, const Path& root) {
  return platform == "tpu" ? HasTpu(root) : CountGpus(root) > 0;
}

// As in scripts/install-plugin.
Path PluginPath(std::string_view platform) {
  const bool tpu = platform == "tpu";
  const Path in_wheel = tpu ? "libtpu/libtpu.so" : "jax_plugins/xla_cuda13/xla_cuda_plugin.so";
  const Path named = Variable({"WEFT_PLUGINS"});
  const Path tree = InstalledTree();
  Path beside = tree.parent_path() / in_wheel;
  if (named.empty() && IsPythonPackage(tree) && Exists(beside)) return beside;
  return (named.empty() ? UserCache() / "plugins" : named) / (tpu ? "tpu" : "gpu") / in_wheel;
}

std::string PluginInstaller(std::string_view platform) {
  const Path tree = InstalledTree();
  if (IsPythonPackage(tree)) return fmt::format("Weft's extra `{}` for pip", platform == "tpu" ? "tpu" : "cuda");
  const Path script = tree / "share/weft/install-plugin";
  return fmt::format("`{} {}`", Exists(script) ? script.string() : "make", platform);
}

std::unique_ptr<pjrt::Backend> OpenPlugin(const Config& config, bool alone) {
  const bool named = !config.pjrt_plugin.empty();
  const std::string platform = named || !config.hardware.empty() ? PlatformOf(config) : BestPlatform();
  if (!alone) CheckAllAgree(named ? "pjrt_plugin" : platform);
  if (!named && platform == "cpu") return nullptr;
  Require(
      named || IsPresent(platform),
      "hardware={}, but this machine has no {}. Set hardware=cpu, or name a plugin with pjrt_plugin; `weft compile` "
      "needs no device",
      config.hardware, platform == "tpu" ? "TPU" : "NVIDIA GPU");

  pjrt::Options options = OptionsOf(config, platform);
  options.alone = alone || cluster::Size() == 1;
  options.devices = alone ? 1 : static_cast<int>(config.devices);
  if (platform == "cpu") options.create["cpu_device_count"] = int64_t{std::max(options.devices, 1)};
  if (platform == "tpu" && !IsPresent("tpu")) setenv("TPU_SKIP_MDS_QUERY", "1", 0);
  if (platform == "gpu") {
    options.create["memory_fraction"] = GpuMemoryFraction();
    if (!options.alone || options.devices > 0) options.create["visible_devices"] = OwnGpus(options.devices, alone);
  }
  // A TPU's hosts know each other already.
  if (!options.alone && platform != "tpu" && platform != "cpu") {
    options.create["node_id"] = int64_t{cluster::Rank()};
    options.create["num_nodes"] = int64_t{cluster::Size()};
  }
  try {
    return pjrt::Open(options);
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    if (named) throw;
    Fail("{}. hardware=cpu runs without the {}", error.what(), platform);
  }
}

std::unique_ptr<pjrt::Backend> OpenTopology(const Config& config, const Topology& topology) {
  pjrt::Options options = OptionsOf(config, topology.chip.platform);
  if (topology.chip.platform == "gpu") {
    options.create = {{"topology", fmt::format("{}x1x{}", topology.slices, topology.devices_per_slice())},
                      {"target_config", GpuDescription(options.plugin, topology.chip.name)}};
    // cuDNN can then compile its attention with no GPU, though not with no driver.
    const std::string_view flag = "--xla_gpu_cudnn_deviceless_compilation_mode";
    if (options.xla_flags.find(flag) == std::string::npos) {
      options.xla_flags += fmt::format(" {}=CUDNN_DEVICELESS_COMPILATION_ALWAYS", flag);
    }
    return pjrt::OpenAbsent(options, topology.name, topology.chip.memory_bytes);
  }
  KeepTpuOffline(topology.name);
  using List = std::vector<int64_t>;
  options.create = {{"chip_config_name", std::string(topology.chip_config)},
                    {"chips_per_host_bounds", List(topology.host_bounds.begin(), topology.host_bounds.end())},
                    {"wrap", List(topology.wrap.begin(), topology.wrap.end())},
                    {"num_slices", int64_t{topology.slices}}};
  return pjrt::OpenAbsent(options, topology.TpuName(), topology.chip.memory_bytes);
}

}  // namespace weft
