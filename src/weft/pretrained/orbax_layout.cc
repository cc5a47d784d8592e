#include "weft/pretrained/orbax_layout.h"

#include "weft/models/family.h"
#include "weft/models/model.h"

namespace weft {
namespace {

constexpr std::string_view kStack = "decoder/layers/";
constexpr std::string_view kRemainder = "decoder/layers_remainder/";
constexpr std::string_view kMember = "layers_";

// Unscanned, the members of a cycle are numbered through with all other layers. `inside` follows the stack's name.
std::string UnscannedName(int64_t cycle, int64_t row, std::string_view inside) {
  if (!inside.starts_with(kMember)) return fmt::format("decoder/layers_{}/{}", row, inside);
  const int64_t member = std::stoll(std::string(inside.substr(kMember.size())));
  return fmt::format("decoder/layers_{}{}", row * cycle + member, inside.substr(inside.find('/')));
}

}  // namespace

std::map<std::string, OrbaxWeight> OrbaxLayout(const Config& config) {
  const int64_t cycle = std::max(CycleOf(config), config.inhomogeneous_layer_cycle_interval);
  std::map<std::string, OrbaxWeight> layout;
  for (const Weight& weight : ModelWeights(config)) {
    const std::string& name = weight.name;
    Shape shape = weight.parameter.type().shape;
    if (config.scan_layers) {
      const bool swapped = name.starts_with(kStack) && config.param_scan_axis == 1 && shape.size() > 1;
      if (swapped) std::swap(shape[0], shape[1]);
      layout[name] = {.ours = name, .shape = shape, .swapped = swapped};
    } else if (name.starts_with(kStack)) {
      for (int64_t row = 0; row < shape[0]; ++row) {
        layout[UnscannedName(cycle, row, name.substr(kStack.size()))] = {name, {shape.begin() + 1, shape.end()}, row};
      }
    } else if (name.starts_with(kRemainder)) {
      const int64_t row = config.num_decoder_layers / cycle;
      layout[UnscannedName(cycle, row, name.substr(kRemainder.size()))] = {name, shape};
    } else {
      layout[name] = {name, shape};
    }
  }
  return layout;
}

}  // namespace weft
