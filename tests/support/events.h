#pragma once

#include <bit>
#include <map>

#include "weft/base/files.h"
#include "weft/base/wire.h"

namespace weft {

using Points = std::vector<std::pair<int64_t, float>>;

// Every scalar in a folder of event files by its tag, in the order of writing. Unlike TensorBoard, it hides no repeat.
inline std::map<std::string, Points> ReadScalars(const Path& folder) {
  const auto all = [](std::string_view message, uint64_t tag) {
    std::vector<Wire::Field> found;
    for (Wire fields(message, "a damaged event"); !fields.empty();) {
      if (const Wire::Field field = fields.TakeField(); field.tag == tag) found.push_back(field);
    }
    return found;
  };
  std::map<std::string, Points> scalars;
  for (const FileInfo& file : ListFolder(folder)) {
    if (!file.path.filename().string().starts_with("events.out.tfevents.")) continue;
    const std::string bytes = ReadFile(file.path, 1 << 26);
    for (Wire records(bytes, "a file is cut short"); !records.empty(); records.Take(4)) {
      const std::string_view event = records.Take(LittleEndian(records.Take(12).substr(0, 8)));
      const auto step = all(event, 2);
      for (const Wire::Field& summary : all(event, 5)) {
        for (const Wire::Field& value : all(summary.bytes, 1)) {
          for (const Wire::Field& number : all(value.bytes, 2)) {
            scalars[std::string(all(value.bytes, 1).at(0).bytes)].emplace_back(
                step.empty() ? 0 : step[0].number, std::bit_cast<float>(static_cast<uint32_t>(number.number)));
          }
        }
      }
    }
  }
  return scalars;
}

}  // namespace weft
