#include "weft/plan/planner.h"

#include "weft/base/log.h"
#include "weft/hardware/estimate.h"
#include "weft/hardware/open.h"
#include "weft/models/family.h"
#include "weft/models/model.h"
#include "weft/plan/measure_chip.h"
#include "weft/sharding/mesh_config.h"
#include "weft/sharding/strategy.h"
#include "weft/train/fit.h"
#include "weft/train/mesh_check.h"

namespace weft {
namespace {

constexpr int64_t kProgramBytes = 14 << 20;  // Code, libraries and graphs, as measured.
constexpr double kPassesForFloat32 = 6;      // Through a unit that multiplies bfloat16.

double TokensEach(const Config& c) {
  return static_cast<double>(c.StepRows()) * static_cast<double>(c.max_target_length) /
         static_cast<double>(c.device_count);
}

double AttendedShare(const Config& c) {
  const double every_pair = 12 * TokensEach(c) * static_cast<double>(c.max_target_length) *
                            static_cast<double>(CountLayers(c)) * static_cast<double>(c.num_query_heads * c.head_dim);
  return CountFlops(c).attention / every_pair;
}

}  // namespace

double Plan::tokens_per_second() const { return TokensEach(config) / cost.seconds(); }

Planner::Planner(Config& config) {
  if (config.compile_topology.empty()) {
    backend_ = OpenBackend(config);
    hardware_ = fmt::format("this machine ({})", backend_->Describe());
    room_ = Room(*backend_);
    chip_ = MeasureChip(*backend_, ParseDType(config.dtype));
    return;
  }
  const Topology topology = AimAtTopology(config);
  chip_ = topology.chip;
  if (config.dtype == "float32") chip_.flops /= kPassesForFloat32;
  room_ = chip_.memory_bytes;
  backend_ = MakePlanningBackend(config.device_count, config.slice_count, room_);
  hardware_ = fmt::format("{} ({}{})", topology.name, Counted(config.device_count, "device"),
                          config.slice_count == 1 ? "" : fmt::format(" in {} slices", config.slice_count));
}

void Planner::Settle(Config& config) const {
  CheckMesh(config);
  if (config.compile_topology.empty()) ChooseRemat(config, *backend_);
}

Plan Planner::Make(const Config& config) const {
  const Survey survey = SurveyTraining(config, *backend_);
  Cost cost(chip_, AttendedShare(config));
  cost.Add(survey.step);
  if (const Group replicas = MeshOf(config).GroupOf({kDilocoAxis}); replicas.size() > 1) {
    cost.Add({Collective::kAllReduce, replicas}, static_cast<double>(survey.memory.weights),
             1 / static_cast<double>(config.diloco_sync_period));
  }
  const int64_t program = backend_->compiles_slowly() ? 0 : kProgramBytes / std::ssize(backend_->devices().local);
  return {config, survey.weights, survey.memory, program, room_, backend_->compiles_slowly(), cost};
}

}  // namespace weft
