#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/files.h"

namespace weft {

using Strings = std::vector<std::string>;

// A logical axis, and the mesh axes that may cut it. Of the rules that fit a tensor, the earliest wins.
struct AxisRule {
  std::string logical;
  Strings physical;
  bool operator==(const AxisRule&) const = default;
};
using AxisRules = std::vector<AxisRule>;
AxisRules DefaultAxisRules();

// The settings of a run: one field for each key of keys.def, and the values that follow from them.
struct Config {
#define WEFT_GROUP(title)
#define WEFT_KEY(type, name, value, rule, help) type name = value;
#include "weft/config/keys.def"

  // The base_ sizes under global_parameter_scale.
  int64_t emb_dim = base_emb_dim;
  int64_t mlp_dim = base_mlp_dim;
  int64_t moe_mlp_dim = base_moe_mlp_dim;
  int64_t num_query_heads = base_num_query_heads;
  int64_t num_kv_heads = base_num_kv_heads;
  int64_t num_decoder_layers = base_num_decoder_layers;

  // Over all processes. They are set once the hardware is known.
  int64_t device_count = 1;
  int64_t slice_count = 1;

  // image_patches_per_row and audio_chunks_per_row for evaluation, once its data is read.
  int64_t eval_patches_per_row = -1;
  int64_t eval_chunks_per_row = -1;

  // The model of `teacher`, once that is opened.
  std::shared_ptr<const Config> teacher_model;

  // What the user gave, as YAML, for values that follow from other keys. See derived.h.
  std::map<std::string, std::string, std::less<>> expected;

  Path RunFolder() const { return Path(base_output_directory) / run_name; }
  int64_t TotalSteps() const { return steps == -1 ? learning_rate_schedule_steps : steps; }
  int64_t ScheduleSteps() const { return learning_rate_schedule_steps == -1 ? steps : learning_rate_schedule_steps; }

  // Rows over all devices: of a batch, of a step with its accumulation, and of an evaluation batch.
  int64_t BatchRows() const;
  int64_t StepRows() const { return BatchRows() * gradient_accumulation_steps; }
  int64_t EvalRows() const;

  // Whether the user or the model gave the key. A default, a stored value and a chosen one do not count.
  bool IsSet(std::string_view key) const;

  // Gives an unset key the value that the program picked for it. The key stays unset.
  void Choose(std::string_view key, std::string_view yaml_value);

  // Every implemented key with its value as YAML, which reads back exactly.
  std::map<std::string, std::string> Values() const;

  // Computes the derived fields again, after a direct change to a base_ size.
  void Derive();

  std::set<std::string, std::less<>> set_keys;  // Read it through IsSet.
};

// The inverse of Values(). A key that is absent takes its default, and no key counts as set.
Config ConfigFromValues(const std::map<std::string, std::string>& values);

// The config that `args` describe: an optional YAML file, then key=value. `stored` holds the Values() of a run, and
// takes the place of the defaults. Throws one UsageError that lists every fault.
Config LoadConfig(std::string_view command, std::span<const std::string> args,
                  const std::map<std::string, std::string>& stored = {});

// A config file that shows every value, the derived ones too, and loads as the same config: what is unset stays so.
std::string ToYaml(const Config& config);

}  // namespace weft
