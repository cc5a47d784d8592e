#include "weft/config/other_keys.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "weft/base/error.h"
#include "weft/config/derived.h"
#include "weft/config/keys.h"
#include "weft/config/words.h"

namespace weft {
namespace {

// A row without a name is a heading.
constexpr OtherKey kRows[] = {
#define WEFT_NO_EFFECT(reason) {.refused = false, .why = (reason)},
#define WEFT_REFUSED(reason) {.refused = true, .why = (reason)},
#define WEFT_KEY(...) {__VA_ARGS__},
#include "weft/config/other_keys.def"
};

// What other trainers call a key, and Weft's name for it.
constexpr std::pair<std::string_view, std::string_view> kForeignNames[] = {
    {"lr", "learning_rate"},
    {"max_steps|num_steps|max_iters", "steps"},
    {"epochs|num_epochs|num_train_epochs", "num_epoch"},
    {"seq_len|seq_length|max_length|block_size|context_length", "max_target_length"},
    {"num_layers|n_layer|num_hidden_layers", "base_num_decoder_layers"},
    {"num_heads|n_head|num_attention_heads", "base_num_query_heads"},
    {"hidden_size|d_model|n_embd", "base_emb_dim"},
    {"warmup_steps|warmup_ratio", "warmup_steps_fraction"},
    {"weight_decay", "adam_weight_decay"},
    {"top_p", "decode_sampling_nucleus_p"},
    {"top_k", "decode_sampling_top_k"},
    {"max_tokens", "max_new_tokens"},
    {"seed", "init_weights_seed, data_shuffle_seed or decode_seed"},
};

}  // namespace

void OtherKey::Check(const Yaml& value) const {
  const Yaml usual = ParseValue(default_value);
  if (SameMeaning(value, usual)) return;
  if (!harmless.empty()) {
    const auto choices = Words(harmless);
    if (std::ranges::any_of(choices, [&](auto choice) { return SameMeaning(value, ParseValue(choice)); })) return;
    Fail("{} cannot be {}: {}; it may be {} or {}", name, value.Show(), why, default_value, fmt::join(choices, " or "));
  }
  Require(!refused, "{} cannot be {}: {} (its default is {})", name, value.Show(), why, usual.Show());
  if (value.IsNone()) return;
  if (usual.AsDouble()) {
    Require(value.AsDouble().has_value(), "{} cannot be {}: it takes a number", name, value.Show());
  } else if (usual.AsBool()) {
    Require(value.AsBool().has_value(), "{} cannot be {}: it takes true or false", name, value.Show());
  }
}

std::span<const OtherKey> OtherKeys() {
  static const std::vector<OtherKey> keys = [] {
    std::vector<OtherKey> table;
    OtherKey heading;
    for (const OtherKey& row : kRows) {
      if (row.name.empty()) {
        heading = row;
      } else {
        table.push_back({row.name, row.default_value, row.harmless, heading.refused, heading.why});
      }
    }
    for (const DerivedKey& key : DerivedKeys())
      table.push_back({.name = key.name, .default_value = "null", .derived = true});
    return table;
  }();
  return keys;
}

const OtherKey* FindOtherKey(std::string_view name) {
  const auto found = std::ranges::find(OtherKeys(), name, &OtherKey::name);
  return found == OtherKeys().end() ? nullptr : &*found;
}

std::string SuggestKey(std::string_view unknown) {
  for (const auto& [foreign, ours] : kForeignNames) {
    if (Contains(foreign, unknown)) return fmt::format("; did you mean {}?", ours);
  }
  std::vector<std::string_view> names;
  for (const Key& key : Keys()) names.push_back(key.name);
  for (const OtherKey& key : OtherKeys()) names.push_back(key.name);
  return DidYouMean(unknown, names);
}

}  // namespace weft
