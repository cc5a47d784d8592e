#pragma once

#include "weft/base/files.h"
#include "weft/inference/engine.h"

namespace weft {

// prefill_cache_dir: a safetensors file for each prompt, named after its tokens and media.
class PrefillStore {
 public:
  PrefillStore(Path folder, const Engine& engine) : folder_(std::move(folder)), fingerprint_(engine.Fingerprint()) {}

  void Write(const EngineRequest& request, const Prefill& prefill) const;

  // Throws unless the folder has it, whole and from such an engine. `what` names the prompt.
  Prefill Read(const EngineRequest& request, std::string_view what) const;

 private:
  Path FileOf(const EngineRequest& request) const;
  Array SealOf(const Prefill& prefill) const;

  Path folder_;
  uint64_t fingerprint_;
};

}  // namespace weft
