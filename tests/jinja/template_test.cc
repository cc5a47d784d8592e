#include "weft/jinja/template.h"

#include "support/files.h"
#include "weft/jinja/json.h"
#include "weft/jinja/operators.h"
#include "weft/jinja/strings.h"

namespace weft::jinja {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string Render(std::string_view source, const Entries& variables = {}) {
  return Template(source).Render(variables).text;
}

std::string FaultOf(std::string_view source) {
  return ErrorOf([&] { Template(source).Render({}, Budget::kUsual / 10); });
}

TEST(Jinja, RendersAndFailsAsTransformersDoes) {
  const Value record = FromJson(ReadFile(Fixture("chat/snippets.json"), 1 << 20), "the record");
  const Value variables = GetItem(record, "variables");
  const List cases = GetItem(record, "cases").items();
  ASSERT_GT(cases.size(), 100);
  for (const Value& entry : cases) {
    const std::string source = GetItem(entry, "source").text();
    std::string text;
    const std::string fault = ErrorOf([&] { text = Render(source, variables.entries()); });
    if (GetItem(entry, "text").is(Value::kString)) {
      EXPECT_EQ(text, GetItem(entry, "text").text()) << source << '\n' << fault;
    } else {
      EXPECT_THAT(fault, StartsWith("line 1: ")) << source;
    }
  }
}

TEST(Jinja, TakesAnyLineEnds) { EXPECT_EQ(Render("a\r\n  {% if true %}\r\n{{ 'b\rc' }}{% endif %}\r\n"), "a\nb\nc"); }

TEST(Jinja, NamesTheLineAndWhatItLacks) {
  EXPECT_EQ(FaultOf("{# a\nb #}\n{% if true -%}\n\n{{ 'a\n' ~\n absent.b }}{% endif %}"),
            "line 7: absent is undefined");
  EXPECT_EQ(FaultOf("{% macro m() %}\n{{ raise_exception('No!') }}\n{% endmacro %}{{ m() }}"), "line 2: No!");
  EXPECT_EQ(FaultOf("\n{% include 'other' %}"), "line 2: the tag include is not supported");
  EXPECT_EQ(FaultOf("\n\n{{ 'a' | wordwrap }}"), "line 3: the filter wordwrap is not supported");
  EXPECT_EQ(FaultOf("{{ 'a'.zfill(2) }}"), "line 1: the method zfill of a string is not supported");
  for (const char* source :
       {"{{ 2 ** 64 }}", "{{ '%5s' % 1 }}", "{{ '{:>5}'.format(1) }}", "{{ 0x1f }}", "{{ {}.keys() }}",
        "{% for x in [] recursive %}{% endfor %}", "{% macro m() %}{{ varargs }}{% endmacro %}{{ m() }}",
        "{% set n = namespace() %}{% for x in [1] %}{% set n.l = loop %}{% endfor %}{{ n.l.last }}"}) {
    EXPECT_THAT(FaultOf(source), HasSubstr("supported")) << source;
  }
  EXPECT_THAT(FaultOf("{% set n = namespace() %}{% for x in [1] %}{% macro m() %}{% endmacro %}{% set n.m = m %}"
                      "{% endfor %}{{ n.m() }}"),
              HasSubstr("outside the block that defines it"));
}

TEST(Jinja, GivesTheSpansOfGenerationTagsOnlyIfAllAreKnown) {
  const std::string marked = "é{% for x in 'ab' %}{% generation %}{{ x }}é{% endgeneration %}-{% endfor %}";
  const Rendering rendering = Template(marked).Render({});
  EXPECT_THAT(rendering.generated, testing::ElementsAre(testing::FieldsAre(2, 5), testing::FieldsAre(6, 9)));
  EXPECT_TRUE(Template(marked + "{% set t %}" + marked + "{% endset %}").Render({}).generated.empty());
}

TEST(Jinja, LimitsWorkSizeAndDepth) {
  const auto repeated = [](std::string_view start, std::string_view next, int times, std::string_view use = "") {
    return FaultOf(
        fmt::format("{{% set n = namespace(x={}) %}}{{% for i in range({}) %}}{{% set n.x = {} %}}{{% endfor %}}{}",
                    start, times, next, use));
  };
  EXPECT_THAT(FaultOf("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"),
              HasSubstr("too much work"));
  EXPECT_THAT(FaultOf("{{ [1] * 9223372036854775807 }}"), HasSubstr("too much work"));
  EXPECT_THAT(repeated("1", "[n.x, n.x]", 90, "{{ n.x == n.x }}"), HasSubstr("too much work"));
  EXPECT_THAT(FaultOf("{{ 'ab' * 9223372036854775807 }}"), HasSubstr("32 MiB"));
  EXPECT_THAT(FaultOf("{% set x = 'abcd' * 999999 %}{% for a in range(99) %}{{ x }}{% endfor %}"), HasSubstr("32 MiB"));
  EXPECT_THAT(repeated("1", "[n.x]", 99999), HasSubstr("nested more than 100"));
  EXPECT_THAT(repeated("1", "[n.x].count", 99999), HasSubstr("nested more than 100"));
  for (const char* part : {"(", "[", "-", "not ", "1 + ", "a.", "a | ", "1 if 1 else ", "f("}) {
    EXPECT_THAT(FaultOf("{{ " + Repeat(part, 9999) + "a" + Repeat(")", 9999) + "}}"), HasSubstr("nested more than 200"))
        << part;
  }
  EXPECT_THAT(FaultOf(Repeat("{% if 1 %}", 9999)), HasSubstr("nested more than 200"));
  EXPECT_THAT(FaultOf(Repeat("a", 2 << 20)), HasSubstr("1 MiB"));
  EXPECT_THAT(ErrorOf([] { FromJson(Repeat("[", 1 << 20), "it"); }), HasSubstr("nested more than 100"));
}

}  // namespace
}  // namespace weft::jinja
