#include "weft/inference/prompts_file.h"

#include <simdjson.h>

#include <algorithm>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/text.h"

namespace weft {

std::vector<Prompt> ReadPrompts(const Path& path) {
  const std::string text = ReadText(path, 256 << 20);
  const bool is_json = std::ranges::equal(path.extension().string(), std::string_view(".jsonl"), {},
                                          [](unsigned char letter) { return std::tolower(letter); });
  simdjson::dom::parser parser;
  std::vector<Prompt> prompts;
  int64_t number = 0;
  for (const auto range : std::views::split(text, '\n')) {
    ++number;
    std::string_view line(range.begin(), range.end());
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    const std::string where = fmt::format("the prompt at {}:{}", path.string(), number);
    if (is_json) {
      Require<UsageError>(parser.parse(line.data(), line.size())["prompt"].get(line) == simdjson::SUCCESS,
                          "{}:{} is not a JSON object with text as its \"prompt\"", path.string(), number);
    }
    prompts.push_back({std::string(line), where});
  }
  Require<UsageError>(!prompts.empty(), "{} has no prompts", path.string());
  return prompts;
}

}  // namespace weft
