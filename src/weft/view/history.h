#pragma once

#include <optional>

#include "weft/view/series.h"

namespace weft::view {

struct Setting {
  std::string value;
  bool given = false;  // Known not to be a default.
};

struct Sample {
  std::optional<int64_t> step;
  bool evaluation = false;
  std::string prompt, text, answer;
  std::optional<double> reward;
  std::optional<bool> correct;
};

// All that a run's files say of it.
struct History {
  enum class End : uint8_t { kUnknown, kFinished, kInterrupted, kFailed };

  // Empty if the run has no such metric.
  std::span<const Point> operator[](std::string_view tag) const {
    const auto curve = curves.find(tag);
    return curve == curves.end() ? std::span<const Point>() : curve->second;
  }
  // Whether anything in its files was a trainer's.
  bool recognized() const { return !curves.empty() || !facts.empty() || !config.empty() || parameters; }

  std::string name, source;
  Curves curves;
  bool rounded = false;  // Some losses are from a log, with its three decimals.

  End end = End::kUnknown;
  std::string fault;
  std::optional<double> parameters;
  std::optional<double> device_gib, state_percent, step_gib;  // Of memory, on one device.
  std::map<std::string, std::string> facts;                   // Versions and hardware.
  std::map<std::string, Setting> config;
  std::vector<std::pair<std::string, double>> phases;  // Seconds, with training first.
  int64_t starts = 1;
  std::vector<Sample> samples;
  std::string log;
  std::vector<std::string> notes;  // On what could not be read.
};

}  // namespace weft::view
