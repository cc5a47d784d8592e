#include "weft/base/shallow_json.h"

#include <cstdint>
#include <vector>

#include "weft/base/error.h"

namespace weft {

void RequireShallow(std::string_view json, int levels, std::string_view name, int most_keys) {
  std::vector<int64_t> keys{0};  // So far, at each open level.
  bool quoted = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char letter = json[i];
    if (letter == '\\') ++i;
    if (letter == '"') quoted = !quoted;
    if (quoted) continue;
    if (letter == '[' || letter == '{') {
      Require(std::ssize(keys) <= levels, "its {} is nested too deeply", name);
      keys.push_back(0);
    }
    if ((letter == ']' || letter == '}') && keys.size() > 1) keys.pop_back();
    if (letter == ':') Require(++keys.back() <= most_keys, "its {} has an object of over {} keys", name, most_keys);
  }
}

}  // namespace weft
