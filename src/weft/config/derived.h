#pragma once

#include <span>
#include <string_view>

#include "weft/config/config.h"

namespace weft {

// A value that follows from other keys. MaxText writes these into its dumps, so a config may give one, if it agrees.
struct DerivedKey {
  std::string_view name;
  std::string_view source;  // What to set in its place.
  std::string_view help;

  // As YAML. A second one is MaxText's, where that is another and means the same.
  Strings (*values)(const Config&);
  bool needs_devices = false;

  // Throws a UsageError unless the config's expected value, if it has one, is among those.
  void Check(const Config& config) const;
};

std::span<const DerivedKey> DerivedKeys();
const DerivedKey* FindDerivedKey(std::string_view name);

// Checks them all, or all that can be known before the hardware is.
void CheckDerived(const Config& config, bool devices_known);

}  // namespace weft
