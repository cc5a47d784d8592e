#pragma once

#include <sstream>

#include "support/files.h"
#include "weft/config/config.h"

namespace weft {

inline Strings Parted(const std::string& text, char separator) {
  Strings parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

// A paragraph of effects.txt, which says what they mean.
struct Trial {
  std::string probe, base;
  Strings changes;
};

inline std::vector<Trial> Trials() {
  std::vector<Trial> trials;
  for (const std::string& line : Parted(ReadFile(Path(WEFT_SOURCE_DIR) / "tests/keys/effects.txt", 1 << 20), '\n')) {
    if (line.starts_with("    ")) {
      trials.back().base += line.substr(3);
    } else if (line.starts_with(' ')) {
      std::ranges::copy(Parted(line, ' '), std::back_inserter(trials.back().changes));
    } else if (!line.starts_with('#')) {
      trials.push_back({line.substr(0, line.find(':')), line.substr(line.find(':') + 1)});
    }
  }
  return trials;
}

inline std::string KeyOf(const std::string& change) {
  const size_t start = change.starts_with('!') ? 1 : 0;
  return change.substr(start, change.find('=') - start);
}

}  // namespace weft
