#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "weft/config/config.h"

namespace weft {

// Our name for something, and transformers'.
struct Link {
  std::string_view ours, theirs;
};
using Links = std::vector<Link>;

inline Links operator+(Links links, const Links& more) {
  links.insert(links.end(), more.begin(), more.end());
  return links;
}

inline bool HasLink(const Links& links, std::string_view ours) {
  return std::ranges::count(links, ours, &Link::ours) > 0;
}

// Fields of config.json, by the keys that they set, in the spelling that most families share.
inline Links UsualFields(std::string_view activation = "hidden_act") {
  return {{"base_emb_dim", "hidden_size"},
          {"base_num_query_heads", "num_attention_heads"},
          {"base_num_kv_heads", "num_key_value_heads"},
          {"head_dim", "head_dim"},
          {"base_mlp_dim", "intermediate_size"},
          {"base_num_decoder_layers", "num_hidden_layers"},
          {"mlp_activations", activation},
          {"normalization_layer_epsilon", "rms_norm_eps"},
          {"max_position_embeddings", "max_position_embeddings"},
          {"vocab_size", "vocab_size"},
          {"logits_via_embedding", "tie_word_embeddings"}};
}

// The same for the modules of a layer, apart from its norms.
inline Links UsualModules() {
  return {{"self_attention/query", "self_attn.q_proj"},
          {"self_attention/key", "self_attn.k_proj"},
          {"self_attention/value", "self_attn.v_proj"},
          {"self_attention/out", "self_attn.o_proj"},
          {"self_attention/query_norm", "self_attn.q_norm"},
          {"self_attention/key_norm", "self_attn.k_norm"},
          {"mlp/wi_0", "mlp.gate_proj"},
          {"mlp/wi_1", "mlp.up_proj"},
          {"mlp/wo", "mlp.down_proj"}};
}

// A config.json, for the fields that no link can describe. Values are JSON text, and a field may be a path, as in
// "rope_parameters/factor".
class HubFields {
 public:
  virtual ~HubFields() = default;
  virtual std::string Get(std::string_view field) const = 0;  // "null" if it is absent.
  virtual Strings Items(std::string_view field) const = 0;    // Of a list, or none if it is absent.
  virtual double Number(std::string_view field) const = 0;    // Throws unless it is one.
  virtual void Set(std::string_view field, std::string_view value) = 0;
  virtual void Erase(std::string_view field) = 0;

  // Throws, saying that Weft does not implement the field's value.
  [[noreturn]] virtual void Refuse(std::string_view field) const = 0;
};

// Routed experts have a tensor for each expert and projection, or are fused: gate_up_proj and down_proj hold them all.
// Import takes whichever the files have.
struct HubExperts {
  enum class Form : uint8_t { kApart, kOutputsFirst, kInputsFirst };  // Fused as [experts, outputs, inputs], or not.

  Link module;               // The scope that Experts is given, and theirs, as in "mlp.experts".
  Form form = Form::kApart;  // That of an export.
  bool alternate = false;    // In gate_up_proj the branches take turns, and are not halves.
  std::array<std::string_view, 3> names = {"gate_proj", "up_proj", "down_proj"};  // When apart.
};

// How transformers stores a family. Import and export both read it.
struct HubFormat {
  std::string_view model_type;  // Empty if transformers has no such model.
  std::string_view architecture;

  bool (*fits)(const Config&) = nullptr;  // In Family::other_hubs: whether a model is written in this format.

  // Other model_types that hold this model, and the path of its fields in their config.json: "" for the top.
  Links wrappers;

  Links fields;
  Links field_aliases;               // A field, and another name that a file may give it.
  std::string_view optional;         // Keys whose field is null where the key is 0 or -1, as "a|b".
  std::string_view defaults = "{}";  // JSON: what transformers takes for an absent field.
  std::string_view fixed = "{}";     // JSON: fields of which Weft implements one value.
  std::string_view implied = "{}";   // JSON: keys that have one value in transformers.
  bool heads_divide_width = false;   // transformers insists on it, even with a head_dim.

  // `read` runs after the linked fields are read, and before layer_types and the rotation are, so it can change or
  // erase those. `write` runs last.
  void (*read)(HubFields&, Config&) = nullptr;
  void (*write)(const Config&, HubFields&) = nullptr;

  // A link covers whichever weights the module has, in the layers that have it. Ours that share a name of theirs lie
  // side by side in it. A link whose `ours` is a weight pairs it with the tensor of that very name, in the same shape,
  // and comes before a module's link that would cover it too.
  Links layer_modules;
  HubExperts experts;
  Links outer_modules = {{"token_embedder", "embed_tokens"}, {"decoder/decoder_norm", "norm"}};
  std::string_view root = "model";
  std::string_view layers = "layers";
  bool outputs_first = true;  // A layer's matrices are [outputs, inputs].

  Links name_aliases;  // A part of a tensor's name, and another that a file may have in its place.

  // Whether a tensor, by its usual name, serves only what Weft leaves out of this model.
  bool (*skips)(const Config&, std::string_view name) = nullptr;
};

}  // namespace weft
