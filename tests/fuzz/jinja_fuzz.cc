#include "fuzz/fuzz.h"
#include "weft/base/text.h"
#include "weft/jinja/json.h"
#include "weft/jinja/operators.h"
#include "weft/jinja/template.h"

namespace weft {
namespace {

const jinja::Value& Record() {
  static const jinja::Value record = jinja::FromJson(ReadFixture("chat/snippets.json"), "the record");
  return record;
}

}  // namespace

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds{ToJson(GetItem(Record(), "variables"))};
  for (const jinja::Value& entry : ToList(GetItem(Record(), "cases"))) seeds.push_back(GetItem(entry, "source").text());
  return seeds;
}

// The input is a template, or else the JSON of a template's variables.
void Fuzz(std::string_view input) {
  const bool is_json = input.starts_with("{\"");
  const jinja::Value variables = is_json ? jinja::FromJson(input, "the input") : GetItem(Record(), "variables");
  const jinja::Template compiled(is_json ? "{{ schema }}{{ people | tojson(indent=1) }}{{ odd | title | trim }}"
                                         : input);
  const auto [text, spans, turns] = compiled.Render(variables.entries(), 1 << 22);
  Check(ScanUtf8(text).valid == text.size(), "the text is valid UTF-8");
  for (const auto& [begin, end] : spans) Check(begin <= end && end <= text.size(), "a span lies within the text");
}

}  // namespace weft
