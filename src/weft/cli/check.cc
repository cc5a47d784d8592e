#include "weft/check/check.h"

#include <algorithm>

#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/cluster/output.h"
#include "weft/hardware/open.h"
#include "weft/pretrained/pretrained.h"
#include "weft/train/same_config.h"

namespace weft {

int CheckCommand(std::span<const std::string> args) {
  Config config = LoadConfig("check", args);
  RequireFirstsConfig(config);
  if (!config.load_parameters_path.empty())
    AdoptModel(config, Pretrained::Open(config.load_parameters_path, config)->config());
  config.compiled_trainstep_file.clear();  // It holds the step of the whole model.
  const auto backend = OpenBackend(config);
  Log("Checking {} against the plain reference on the CPU", backend->Describe());
  const Findings findings = Check(config, *backend);
  cluster::Print(FormatFindings(findings));
  const auto wrong = std::ranges::count(findings, false, &Finding::passed);
  if (wrong == 0) {
    cluster::LogAfterOutput(fmt::format("All {} checks agree", findings.size()));
    return 0;
  }
  Log("error: {} of {} checks disagree, so do not trust a run with this config on this hardware. If attention is one "
      "on a GPU, attention=dot_product leaves cuDNN out",
      wrong, findings.size());
  return 1;
}

}  // namespace weft
