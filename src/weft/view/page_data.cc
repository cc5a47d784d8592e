#include "weft/view/page_data.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "weft/base/base64.h"
#include "weft/view/settings.h"

namespace weft::view {
namespace {

using Json = nlohmann::json;

// On the page: for the losses, and as many again for all other curves.
constexpr size_t kValuesOnPage = 1 << 20;

std::string Base64(const std::vector<float>& values) {
  static_assert(std::endian::native == std::endian::little);
  return ToBase64({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
}

// A point stands for `each` steps. Its range keeps a spike in sight, and its mean a value that is not finite.
Json CurveJson(std::string_view tag, std::span<const Point> series, size_t most_values) {
  const size_t each = series.size() <= most_values ? 1 : (3 * series.size() + most_values - 1) / most_values;
  std::vector<float> means, lows, highs;
  std::vector<std::array<int64_t, 2>> strides;  // A distance between points, and how many times it comes.
  int64_t previous = 0;
  for (size_t i = 0; i < series.size(); i += each) {
    const std::span<const Point> group = series.subspan(i, std::min(each, series.size() - i));
    double sum = 0, low = NAN, high = NAN;
    for (const Point& point : group) {
      sum += point.value;
      if (!std::isfinite(point.value)) continue;
      low = std::fmin(low, point.value);
      high = std::fmax(high, point.value);
    }
    means.push_back(static_cast<float>(sum / static_cast<double>(group.size())));
    lows.push_back(static_cast<float>(low));
    highs.push_back(static_cast<float>(high));
    const int64_t stride = group[0].step - std::exchange(previous, group[0].step);
    if (strides.empty() || strides.back()[0] != stride) strides.push_back({stride, 0});
    ++strides.back()[1];
  }
  Json curve{{"tag", tag}, {"strides", strides}, {"last", series.back().step}, {"values", Base64(means)}};
  if (each > 1) curve.update({{"each", each}, {"lows", Base64(lows)}, {"highs", Base64(highs)}});
  return curve;
}

template <class T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json RunJson(const History& run, const History& base, size_t runs_on_page) {
  constexpr const char* kEnds[] = {"", "finished", "interrupted", "failed"};
  Json json{{"name", run.name},
            {"source", run.source},
            {"end", kEnds[static_cast<int>(run.end)]},
            {"fault", run.fault},
            {"notes", run.notes},
            {"deviceGib", OrNull(run.device_gib)},
            {"statePercent", OrNull(run.state_percent)},
            {"stepGib", OrNull(run.step_gib)},
            {"starts", run.starts},
            {"phases", run.phases},
            {"log", run.log},
            {"curves", Json::array()},
            {"samples", Json::array()}};
  const size_t share = kValuesOnPage / runs_on_page;
  const size_t for_others = std::clamp<size_t>(share / (run.curves.size() + 1), 300, 1 << 15);
  for (const auto& [tag, series] : run.curves) {
    json["curves"].push_back(CurveJson(tag, series, tag == kLoss ? share : for_others));
  }
  if (const Series gap = &run == &base ? Series() : Subtract(run[kLoss], base[kLoss]); !gap.empty()) {
    json["curves"].push_back(CurveJson("loss difference", gap, for_others));
  }
  for (const Sample& sample : run.samples) {
    json["samples"].push_back({{"step", OrNull(sample.step)},
                               {"evaluation", sample.evaluation},
                               {"prompt", sample.prompt},
                               {"text", sample.text},
                               {"answer", sample.answer},
                               {"reward", OrNull(sample.reward)},
                               {"correct", OrNull(sample.correct)}});
  }
  return json;
}

Json FigureJson(const Figure& figure) {
  constexpr const char* kVerdicts[] = {"", "noise", "better", "worse"};
  Json json{{"label", figure.label}, {"meaning", figure.meaning}, {"isFact", figure.is_fact}};
  for (const Cell& cell : figure.cells) {
    json["cells"].push_back({{"value", cell.value},
                             {"difference", cell.difference},
                             {"percent", cell.percent},
                             {"verdict", kVerdicts[static_cast<int>(cell.verdict)]},
                             {"reason", cell.reason}});
  }
  return json;
}

Json KeyJson(const KeyRow& row) {
  constexpr const char* kKinds[] = {"same", "differs", "place", "partial"};
  Json values = Json::array();
  bool given = false;
  for (const Setting* setting : row.settings) {
    values.push_back(setting == nullptr ? Json() : Json(setting->value));
    given = given || (setting != nullptr && setting->given);
  }
  return {{"key", row.key}, {"kind", kKinds[static_cast<int>(row.kind)]}, {"given", given}, {"values", values}};
}

}  // namespace

std::string ForPage(const Comparison& comparison, size_t runs_on_page) {
  Json json{{"name", comparison.name}, {"config", Json::array()}};
  for (const History& run : comparison.runs) json["runs"].push_back(RunJson(run, comparison.runs[0], runs_on_page));
  for (size_t i = 0; i < comparison.partings.size(); ++i) {
    const Parting& parting = comparison.partings[i];
    json["runs"][i + 1]["parting"] = {{"step", OrNull(parting.parts)}, {"words", parting.words}};
  }
  for (const Figure& figure : comparison.figures) json["figures"].push_back(FigureJson(figure));
  for (const KeyRow& row : CompareSettings(comparison.runs)) json["config"].push_back(KeyJson(row));

  const std::string text = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  std::string inert;
  inert.reserve(text.size());
  for (const char byte : text) byte == '<' ? inert += "\\u003c" : inert += byte;
  return inert;
}

}  // namespace weft::view
