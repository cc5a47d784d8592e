#include "weft/view/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "weft/report/table.h"
#include "weft/view/statistics.h"

namespace weft::view {
namespace {

using Value = std::optional<double>;

constexpr double kErrorsOfNoise = 3;
constexpr double kLogResolution = 0.001;
constexpr double kStall = 5;  // Median steps.
constexpr size_t kFewestTimedSteps = 3;
constexpr int64_t kLongestWindow = 100;

// How far two runs' figures may differ by chance, or else why they cannot be judged.
struct Noise {
  double size = 0;
  std::string excuse;
};
using NoiseOf = std::function<Noise(const History& base, const History& run)>;

enum class Wanted : uint8_t { kNeither, kLower, kHigher };

struct Measure {
  std::string label, meaning;
  std::function<Value(const History&)> value;
  int decimals = 0;
  Wanted wanted = Wanted::kNeither;
  double tolerance = 0;
  NoiseOf noise = [](const History&, const History&) { return Noise(); };
};

double Rounding(const History& a, const History& b) { return a.rounded || b.rounded ? 1.1 * kLogResolution : 0; }

// The first step also compiles, or faults its memory in.
std::vector<double> Timed(const History& run, std::string_view tag) {
  const std::span<const Point> series = run[tag];
  return FiniteValues(series.subspan(series.size() > 1 ? 1 : 0));
}

// The noise of one step's difference. Runs on the same batches share most of theirs, and it cancels.
double PairedJitter(const History& base, const History& run, std::string_view tag, int64_t last) {
  const auto recent = [&](const History& history) { return Between(history[tag], last - kLongestWindow + 1, last); };
  return Jitter(Subtract(recent(run), recent(base)));
}

double TokensInStep(const History& run) {
  std::vector<double> tokens;
  for (const Point& rate : run[kTokens].last(std::min<size_t>(run[kTokens].size(), kLongestWindow))) {
    for (const Point& time : Between(run[kSeconds], rate.step, rate.step)) {
      if (std::isfinite(rate.value * time.value)) tokens.push_back(rate.value * time.value);
    }
  }
  return tokens.empty() ? NAN : Median(tokens).value;
}

Measure Last(std::string label, std::string meaning, std::string_view tag, int decimals, Wanted wanted,
             double tolerance) {
  const auto value = [tag](const History& run) { return run[tag].empty() ? Value() : run[tag].back().value; };
  const auto noise = [tag](const History& base, const History& run) {
    const int64_t last = base[tag].back().step;
    if (run[tag].back().step != last) return Noise{.excuse = "they are of different steps"};
    return Noise{std::max(Rounding(base, run), kErrorsOfNoise * PairedJitter(base, run, tag, last))};
  };
  return {std::move(label), std::move(meaning), value, decimals, wanted, tolerance, noise};
}

// Over the last tenth of the steps that all the runs took.
Measure Late(std::string_view name, std::string_view tag, std::span<const History> runs, Wanted wanted,
             double tolerance) {
  int64_t last = int64_t{1} << 60;
  for (const History& run : runs) last = run[tag].empty() ? last : std::min(last, run[tag].back().step);
  const int64_t count = std::clamp<int64_t>((last + 1) / 10, 1, kLongestWindow);
  const int64_t first = last - count + 1;
  const auto value = [=](const History& run) {
    std::vector<double> values;
    for (const Point& point : Between(run[tag], first, last)) values.push_back(point.value);
    return values.empty() ? Value() : Mean(values).value;
  };
  const auto noise = [=](const History& base, const History& run) {
    return Noise{std::max(Rounding(base, run), kErrorsOfNoise * PairedJitter(base, run, tag, last) / std::sqrt(count))};
  };
  return {count == 1 ? fmt::format("{}, step {}", name, last) : fmt::format("{}, steps {}–{}", name, first, last),
          runs.size() > 1 ? "The mean over the last steps that all the runs took" : "The mean over the last steps",
          value,
          4,
          wanted,
          tolerance,
          noise};
}

template <class Average>
Measure Typical(std::string label, std::string meaning, std::string_view tag, Average average, double tolerance) {
  const auto value = [=](const History& run) {
    const std::vector<double> values = Timed(run, tag);
    return values.empty() ? Value() : average(values).value;
  };
  const auto noise = [=](const History& base, const History& run) {
    const std::vector<double> before = Timed(base, tag), after = Timed(run, tag);
    if (std::min(before.size(), after.size()) < kFewestTimedSteps) return Noise{.excuse = "too few steps were timed"};
    const double size =
        std::max(Rounding(base, run), kErrorsOfNoise * std::hypot(average(before).error, average(after).error));
    if (tag != kSeconds) return Noise{size};
    // A log rounds the seconds, and so blurs their product with the rate.
    const double blur = Rounding(base, run) / std::min(Median(before).value, Median(after).value);
    if (base["rl/reward"].empty() && std::abs(TokensInStep(run) / TokensInStep(base) - 1) > 0.01 + blur) {
      return Noise{.excuse = "their steps have different numbers of tokens"};
    }
    return Noise{size};
  };
  const bool time = tag == kSeconds;
  return {std::move(label),
          std::move(meaning),
          value,
          time ? 3 : 1,
          time ? Wanted::kLower : Wanted::kHigher,
          tolerance,
          noise};
}

// One step may meet a stall, so it counts only where the medians bear it out.
Measure LastRate(std::string label, std::string_view tag, int decimals, double tolerance) {
  Measure measure =
      Last(std::move(label), "Of the last step, on one device", tag, decimals, Wanted::kHigher, tolerance);
  measure.noise = [tag, median = Typical("", "", tag, Median, tolerance)](const History& base, const History& run) {
    Noise noise = median.noise(base, run);
    if (!noise.excuse.empty()) return noise;
    const double before = *median.value(base), shift = *median.value(run) - before;
    const double last_shift = run[tag].back().value - base[tag].back().value;
    const double of_one_step = kErrorsOfNoise * std::hypot(Spread(Timed(base, tag)), Spread(Timed(run, tag)));
    const double allowed = std::max(before * median.tolerance / 100, Rounding(base, run));
    const bool borne_out = shift * last_shift > 0 && std::abs(shift) > std::max(noise.size, allowed);
    if (borne_out || std::abs(last_shift) <= std::max(of_one_step, allowed))
      return Noise{std::max(of_one_step, allowed)};
    return Noise{.excuse = "the median step does not bear it out"};
  };
  return measure;
}

Measure Accuracy(double tolerance) {
  Measure measure = Last("Eval accuracy", "Of the last evaluation", "eval/accuracy", 3, Wanted::kHigher, tolerance);
  measure.noise = [same_step = measure.noise](const History& base, const History& run) {
    if (base["eval/prompts"].empty() || run["eval/prompts"].empty())
      return Noise{.excuse = "the prompts are not counted"};
    const auto variance = [](const History& history) {
      const double share = history["eval/accuracy"].back().value;
      return share * (1 - share) / history["eval/prompts"].back().value;
    };
    return Noise{kErrorsOfNoise * std::sqrt(variance(base) + variance(run)), same_step(base, run).excuse};
  };
  return measure;
}

Value StepsOf(const History& run) {
  int64_t steps = 0;
  for (const auto& [tag, series] : run.curves) steps = std::max(steps, series.back().step + 1);
  return static_cast<double>(steps);
}

Noise OfShorterRun(const History& base, const History& run) {
  return {.excuse = StepsOf(run) > StepsOf(base) ? "only fewer steps are a fault" : ""};
}

Value StallsOf(const History& run) {
  const std::vector<double> times = Timed(run, kSeconds);
  if (times.size() < kFewestTimedSteps) return {};
  const double usual = Median(times).value;
  double lost = 0;
  for (const double time : times) lost += time > kStall * std::max(usual, kLogResolution) ? time - usual : 0;
  return lost;
}

Value GoodputOf(const History& run) {
  double total = 0;
  for (const auto& [name, seconds] : run.phases) total += seconds;
  return total > 0 ? Value(100 * run.phases[0].second / total) : Value();
}

Noise OfSameDevices(const History& base, const History& run) {
  const bool same =
      std::abs(run.device_gib.value_or(0) - base.device_gib.value_or(0)) <= base.device_gib.value_or(0) / 200;
  return {.excuse = same ? "" : "the devices differ in size"};
}

// MaxText gives it to a tenth of a GiB.
Noise OfStepMemory(const History& base, const History& run) {
  return {base.facts.contains("Weft") && run.facts.contains("Weft") ? 0 : 0.11};
}

std::vector<Measure> Measures(std::span<const History> runs, const Tolerance& tolerance) {
  using enum Wanted;
  // A policy's loss says nothing of how good it is.
  const bool rewarded = std::ranges::any_of(runs, [](const History& run) { return !run["rl/reward"].empty(); });
  const Wanted loss = rewarded ? kNeither : kLower;
  return {
      {"Steps", "How far the run got", StepsOf, 0, kHigher, 0, OfShorterRun},
      Last("Final loss", "Of the last step", kLoss, 4, loss, tolerance.loss),
      rewarded ? Late("Reward", "rl/reward", runs, kHigher, tolerance.loss)
               : Late("Loss", kLoss, runs, kLower, tolerance.loss),
      Late("Pairs right", "rewards/accuracy", runs, kHigher, tolerance.loss),
      Last("Eval loss", "Of the last evaluation", "eval/avg_loss", 4, kLower, tolerance.loss),
      Last("Eval reward", "Of the last evaluation", "eval/reward", 3, kNeither, 0),
      Accuracy(tolerance.loss),
      LastRate("TFLOP/s", kTflops, 3, tolerance.speed),
      LastRate("Tok/s", kTokens, 1, tolerance.speed),
      Typical("Median tok/s", "Over the steps after the first, on one device", kTokens, Median, tolerance.speed),
      Typical("Avg s/step", "The mean over the steps after the first, stalls included", kSeconds, Mean,
              tolerance.speed),
      Typical("Median s/step", "Over the steps after the first. Stalls do not move it", kSeconds, Median,
              tolerance.speed),
      {"Stalls, s", "What was lost in steps of more than five times the median", StallsOf, 1},
      {"Memory %", "The share of a device that weights and optimizer state take", &History::state_percent, 2, kLower,
       tolerance.memory, OfSameDevices},
      {"Step GiB", "All that a step needs on a device", &History::step_gib, 2, kLower, tolerance.memory, OfStepMemory},
      {"Goodput %", "The share of the time that went into new steps", GoodputOf, 1},
  };
}

// Enough for three digits of a small value, unless it is a count.
int DecimalsFor(double value, int least) {
  if (least == 0 || value == 0 || !std::isfinite(value)) return least;
  return std::clamp(2 - static_cast<int>(std::floor(std::log10(std::abs(value)))), least, 7);
}

std::string ShowNumber(double value, int decimals) {
  if (std::isnan(value)) return "NaN";
  return std::abs(value) >= 1e12 ? fmt::format("{:.3e}", value) : fmt::format("{:.{}f}", value, decimals);
}

std::string ShowDifference(double difference, int decimals) {
  if (difference == 0) return "0";
  if (std::abs(difference) < 0.5 * std::pow(10, -decimals)) return fmt::format("{:+.0e}", difference);
  return (difference > 0 ? "+" : "") + ShowNumber(difference, decimals);
}

void Judge(const Measure& measure, const History& base, Value before, const History& run, double after, int decimals,
           Cell& cell) {
  if (!std::isfinite(after)) {
    cell.verdict = Verdict::kWorse;
    cell.reason = "it is not finite";
  }
  if (!before || !std::isfinite(after) || !std::isfinite(*before)) return;
  const double difference = after - *before;
  if (decimals > 0 && std::abs(difference) < 100) decimals = std::max(decimals, 3);
  cell.difference = ShowDifference(difference, decimals);
  const double percent = 100 * difference / std::abs(*before);
  if (std::abs(percent) >= 0.05 && std::abs(percent) < 1e5) cell.percent = fmt::format("{:+.1f}%", percent);
  if (measure.wanted == Wanted::kNeither) return;
  const Noise noise = measure.noise(base, run);
  cell.reason = noise.excuse;
  if (!noise.excuse.empty()) return;
  const double size = std::max(noise.size, std::abs(*before) * measure.tolerance / 100);
  const bool better = (difference < 0) == (measure.wanted == Wanted::kLower);
  cell.verdict = std::abs(difference) <= size ? Verdict::kNoise : better ? Verdict::kBetter : Verdict::kWorse;
  if (size > 0) cell.reason = "noise ±" + ShowDifference(size, decimals).substr(1);
}

Figure Measured(const Measure& measure, std::span<const History> runs) {
  std::vector<Value> values;
  int decimals = measure.decimals;
  for (const History& run : runs) {
    decimals = std::max(decimals, DecimalsFor(values.emplace_back(measure.value(run)).value_or(0), measure.decimals));
  }
  Figure figure{measure.label, measure.meaning, std::vector<Cell>(runs.size())};
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!values[i]) continue;
    figure.cells[i].value = ShowNumber(*values[i], decimals);
    if (i > 0) Judge(measure, runs[0], values[0], runs[i], *values[i], decimals, figure.cells[i]);
  }
  return figure;
}

// MaxText's log counts in whole millions.
Figure Parameters(std::span<const History> runs) {
  const auto rough = [](double count) { return std::fmod(count, 1e6) == 0; };
  Figure figure{"Parameters"};
  for (const History& run : runs) {
    Cell& cell = figure.cells.emplace_back();
    const Value count = run.parameters, before = runs[0].parameters;
    if (!count) continue;
    cell.value = *count >= 1e9 || rough(*count) ? fmt::format("{:.3f} billion", *count / 1e9)
                 : *count >= 1e6                ? fmt::format("{:.3f} million", *count / 1e6)
                                                : WithCommas(std::llround(*count));
    if (before && std::abs(*count - *before) > (rough(*count) || rough(*before) ? 5e5 : 0)) {
      cell.difference = ShowDifference(*count - *before, 0);
    }
  }
  return figure;
}

Figure Failures(std::span<const History> runs) {
  Figure figure{"Fault", "A run that failed, or is not there"};
  for (const History& run : runs) {
    Cell& cell = figure.cells.emplace_back();
    if (run.end != History::End::kFailed && !run.source.empty()) continue;
    cell.value = run.source.empty() ? "missing" : "failed";
    if (figure.cells.size() > 1) cell.verdict = Verdict::kWorse;
  }
  return figure;
}

Figure Fact(const std::string& name, std::span<const History> runs) {
  Figure figure{.label = name, .is_fact = true};
  for (const History& run : runs) figure.cells.push_back({run.facts.contains(name) ? run.facts.at(name) : ""});
  return figure;
}

}  // namespace

std::vector<Figure> CompareFigures(std::span<const History> runs, const Tolerance& tolerance) {
  std::vector<Figure> figures{Failures(runs), Parameters(runs)};
  for (const Measure& measure : Measures(runs, tolerance)) figures.push_back(Measured(measure, runs));
  for (const char* name : {"Weft", "JAX", "jaxlib", "Device", "Mesh"}) figures.push_back(Fact(name, runs));
  std::erase_if(figures, [](const Figure& figure) {
    const std::string_view nothing = figure.label.starts_with("Stalls") ? "0.0" : "";
    return std::ranges::all_of(figure.cells,
                               [&](const Cell& cell) { return cell.value.empty() || cell.value == nothing; });
  });
  return figures;
}

}  // namespace weft::view
