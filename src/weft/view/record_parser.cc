#include "weft/view/record_parser.h"

#include <simdjson.h>

#include <charconv>
#include <cmath>
#include <optional>

#include "weft/base/error.h"
#include "weft/report/metrics.h"

namespace weft::view {
namespace {

std::optional<double> NumberIn(simdjson::ondemand::value& value) {
  double number = 0;
  if (value.get_double().get(number) == simdjson::SUCCESS) return number;
  const std::string_view token = value.raw_json_token();
  if (token.starts_with("null")) return NAN;
  const bool read = std::from_chars(token.data(), token.data() + token.size(), number).ec == std::errc();
  return read && !std::isfinite(number) ? std::optional(number) : std::nullopt;
}

}  // namespace

struct RecordParser::State {
  simdjson::ondemand::parser parser;
  std::string padded;
  Record record;
};

RecordParser::RecordParser() : state_(std::make_unique<State>()) {}
RecordParser::~RecordParser() = default;

const Record* RecordParser::Parse(std::string_view line) try {
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
  if (!line.starts_with('{')) return nullptr;
  auto& [parser, padded, record] = *state_;
  padded.assign(line).append(simdjson::SIMDJSON_PADDING, ' ');
  simdjson::ondemand::document document = parser.iterate(padded.data(), line.size(), padded.size());
  record.run_name = {};
  record.metrics.clear();
  double step = NAN, version = 0;
  for (simdjson::ondemand::field field : document.get_object()) {
    std::string_view key = field.escaped_key();
    if (key.find('\\') != key.npos) key = field.unescaped_key().value();
    if (key.find('/') != key.npos) {
      if (const auto number = NumberIn(field.value())) record.metrics.emplace_back(key, *number);
    } else if (key == "step") {
      step = field.value().get_double();
    } else if (key == "format_version") {
      version = field.value().get_double();
    } else if (key == "run_name" && field.value().is_string()) {
      record.run_name = field.value().get_string();
    }
  }
  if (!document.at_end() || step != std::trunc(step) || std::abs(step) > 0x1p53) return nullptr;
  Require(version <= MetricsWriter::kVersion, "the record is of format {}, which needs a newer Weft", version);
  record.is_wefts = version > 0;
  record.step = static_cast<int64_t>(step);
  return &record;
} catch (const simdjson::simdjson_error&) {
  return nullptr;
}

}  // namespace weft::view
