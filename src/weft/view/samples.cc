#include "weft/view/samples.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "weft/view/lines.h"
#include "weft/view/record_parser.h"

namespace weft::view {
namespace {

constexpr size_t kSampledSteps = 12;
constexpr size_t kLongestSample = 8'000;
constexpr size_t kLongestSampleLine = 1 << 20;

using LinesByStep = std::map<int64_t, std::vector<std::string>>;

std::string Shorten(std::string_view text) {
  return std::string(text.substr(0, kLongestSample)) + (text.size() > kLongestSample ? " ⋯" : "");
}

void AddSample(std::string_view line, std::optional<int64_t> step, std::vector<Sample>& samples) {
  if (line.size() > kLongestSampleLine) return;
  nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
  if (!record.is_object()) return;
  const auto text = [&](const char* key) {
    return record[key].is_string() ? Shorten(record[key].get<std::string>()) : "";
  };
  Sample& sample = samples.emplace_back(
      Sample{step, record["evaluation"] == true, text("prompt"), text(step ? "completion" : "text"), text("answer")});
  if (record["reward"].is_number()) sample.reward = record["reward"].get<double>();
  if (record["correct"].is_boolean()) sample.correct = record["correct"].get<bool>();
}

// Drops the step whose neighbours are closest, so never the first or the last.
void DropOneStep(LinesByStep& steps) {
  const auto gap = [](auto at) { return std::next(at)->first - std::prev(at)->first; };
  auto closest = std::next(steps.begin());
  for (auto at = closest; std::next(at) != steps.end(); ++at) closest = gap(at) < gap(closest) ? at : closest;
  steps.erase(closest);
}

void AddCompletions(const Path& file, size_t most, std::vector<Sample>& samples) {
  RecordParser parser;
  std::array<LinesByStep, 2> kinds;  // Of training, and of evaluation.
  ForEachLine(file, [&](std::string_view line, bool) {
    const Record* record = parser.Parse(line);
    if (record == nullptr) return;
    LinesByStep& steps = kinds[line.find(R"("evaluation":true)") == line.npos ? 0 : 1];
    if (auto& lines = steps[record->step]; lines.size() < most) lines.emplace_back(line);
    if (steps.size() > kSampledSteps) DropOneStep(steps);
  });
  for (const LinesByStep& steps : kinds) {
    for (const auto& [step, lines] : steps) {
      for (const std::string& line : lines) AddSample(line, step, samples);
    }
  }
  std::ranges::stable_sort(samples, {}, &Sample::step);
}

}  // namespace

std::vector<Sample> ReadSamples(const Path& folder, size_t most) {
  std::vector<Sample> samples;
  if (const Path file = folder / "completions.jsonl"; Inspect(file).is_file()) AddCompletions(file, most, samples);
  if (const Path file = folder / "samples.jsonl"; Inspect(file).is_file()) {
    most += samples.size();
    ForEachLine(file, [&](std::string_view line, bool) {
      if (samples.size() < most) AddSample(line, std::nullopt, samples);
    });
  }
  if (const Path file = folder / "samples.txt"; Inspect(file).is_file()) {
    std::string text;
    ForEachLine(file, [&](std::string_view line, bool) {
      if (text.size() <= kLongestSample) text.append(line) += '\n';
    });
    if (!text.empty()) samples.push_back({.text = Shorten(text.substr(0, text.size() - 1))});
  }
  return samples;
}

}  // namespace weft::view
