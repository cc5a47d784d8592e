#include "weft/hardware/open.h"

#include <algorithm>

#include "weft/base/log.h"
#include "weft/hardware/plugins.h"
#include "weft/runtime/cpu/cpu_backend.h"

namespace weft {
namespace {

void CheckKeysOfXla(const Config& config) {
  Require<UsageError>(config.compiled_trainstep_file.empty(),
                      "compiled_trainstep_file is for a GPU or TPU, and this run is on the CPU. Leave it out");
  if (config.dump_hlo) Log("note: dump_hlo has no effect on the CPU, where XLA is not used");
  if (!config.compile_xla_flags.empty()) Log("note: compile_xla_flags has no effect on the CPU, where XLA is not used");
}

void NoteEmulation(const Config& config, bool native) {
  if (native && config.quantization.starts_with("int")) {
    Log("note: the CPU multiplies two integer operands as int8. Fewer bits, a float operand or tiles buy no more "
        "speed");
  } else if (!config.quantization.empty() && config.quantization != "te_no_quant") {
    Log("note: quantization={} is emulated {}, which rounds exactly and buys no speed", config.quantization,
        native ? "on the CPU" : "in blocks, and wherever the device lacks its type");
  }
  if (config.weight_sparsity_n > 0) Log("note: sparse kernels are multiplied whole, which buys no speed");
}

}  // namespace

std::unique_ptr<Backend> OpenBackend(Config& config) {
  std::unique_ptr<Backend> backend = OpenPlugin(config, /*alone=*/false);
  NoteEmulation(config, backend == nullptr);
  if (!backend) {
    CheckKeysOfXla(config);
    backend = MakeCpuBackend(static_cast<int>(config.threads), std::max(static_cast<int>(config.devices), 1));
  }
  config.device_count = backend->devices().count;
  config.slice_count = config.num_slices > 0 ? config.num_slices : backend->devices().slices;
  if (config.inference_benchmark_test) config.slice_count = 1;
  return backend;
}

std::unique_ptr<Backend> OpenOneDevice(const Config& config) {
  if (auto backend = OpenPlugin(config, /*alone=*/true)) return backend;
  return MakeCpuBackend(static_cast<int>(config.threads));
}

}  // namespace weft
