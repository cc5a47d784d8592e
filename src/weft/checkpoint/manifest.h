#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "weft/base/files.h"
#include "weft/checkpoint/checksums.h"

namespace weft {

// All that a checkpoint holds besides tensors.
struct Manifest {
  int64_t step = 0;                                 // The last completed step, and the folder's name.
  std::map<std::string, std::string> config;        // Each key's value as YAML text.
  std::string data_position;                        // JSON text, or empty.
  std::map<std::string, std::string> fingerprints;  // Of inputs that must be the same when the run resumes.
  int64_t step_rows = 0;                            // The global batch, with accumulation. Version 1 lacks it.
  int64_t replicas = 1;                             // Of DiLoCo.
  bool owes_evaluation = false;                     // A signal cut short the one that follows the step.
  bool reached_target = false;                      // That evaluation reached target_eval_loss.
  NamedChecksums files;                             // All the others. Versions 1 and 2 list none.

  bool operator==(const Manifest&) const = default;
};

inline constexpr const char* kManifestName = "manifest.json";

bool HasManifest(const Path& checkpoint);
Manifest ReadManifest(const Path& checkpoint);
void WriteManifest(const Path& checkpoint, const Manifest& manifest);

}  // namespace weft
