#include "weft/view/log_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "weft/config/keys.h"

namespace weft::view {
namespace {

using Text = std::optional<std::string_view>;
using Renaming = std::pair<std::string_view, std::string_view>;

constexpr Renaming kStepTags[] = {{"seconds", kSeconds},       {"TFLOP/s/device", kTflops},
                                  {"TFLOP/s", kTflops},        {"Tokens/s/device", kTokens},
                                  {"reward", "rl/reward"},     {"length", "rl/completion_length"},
                                  {"finished", "rl/finished"}, {"kl", "rl/kl"},
                                  {"clipped", "rl/clipped"},   {"log_prob_gap", "rl/log_prob_gap"}};
constexpr Renaming kEvaluationTags[] = {{"loss", "eval/avg_loss"}, {"perplexity", "eval/avg_perplexity"}};
constexpr Renaming kFactLines[] = {{"System Information: Weft Version: ", "Weft"},
                                   {"System Information: Jax Version: ", "JAX"},
                                   {"System Information: Jaxlib Version: ", "jaxlib"},
                                   {"System Information: Jax Backend: ", "Device"},
                                   {"Num_devices: ", "Mesh"},
                                   {"Device: ", "Device"},
                                   {"Mesh: ", "Mesh"}};

// What follows `words`, where they begin a word.
Text After(std::string_view line, std::string_view words) {
  const size_t at = line.find(words);
  if (at == line.npos || (at > 0 && std::isalnum(static_cast<unsigned char>(line[at - 1])) != 0)) return {};
  return line.substr(at + words.size());
}

std::string_view Trim(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

template <class Number = double>
std::optional<Number> Leading(Text text) {
  Number number{};
  if (!text) return {};
  text = Trim(*text);
  const bool read = std::from_chars(text->data(), text->data() + text->size(), number).ec == std::errc();
  return read && !(std::abs(static_cast<double>(number)) > 0x1p53 && std::is_integral_v<Number>) ? std::optional(number)
                                                                                                 : std::nullopt;
}

// Without a terminal's colours, and with a mark for each byte that was no character.
std::string Plain(std::string_view line) {
  std::string plain;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line.substr(i).starts_with("\033[")) {
      i = std::min(line.size(), line.find_first_not_of("0123456789;?", i + 2));
    } else {
      plain += line[i] == '\0' ? "\ufffd" : line.substr(i, 1);
    }
  }
  return plain;
}

// Adds each "name: number" or "name=number" of a list with commas.
void AddFields(std::string_view fields, int64_t step, std::span<const Renaming> tags, std::string_view group,
               CurveCollector& curves) {
  std::string tag;
  while (!fields.empty()) {
    const std::string_view field = fields.substr(0, fields.find(','));
    fields.remove_prefix(std::min(fields.size(), field.size() + 1));
    const size_t sign = field.find_first_of(":=");
    const std::optional<double> value = sign == field.npos ? std::nullopt : Leading(field.substr(sign + 1));
    const std::string_view name = Trim(field.substr(0, sign));
    if (!value || name.find_first_of(" \"") != name.npos) continue;
    if (const auto known = std::ranges::find(tags, name, &Renaming::first); known != tags.end()) {
      tag = known->second;
    } else {
      tag.assign(group == "learning/" && name.find('/') != name.npos ? "" : group).append(name);
    }
    curves.Add(tag, {step, Trim(field).ends_with('%') ? *value / 100 : *value});
  }
}

// The fields of a line, and the decimals of its last.
std::pair<int64_t, size_t> ShapeOf(std::string_view fields) {
  return {std::ranges::count(fields, ','), Trim(fields.substr(fields.rfind('.') + 1)).size()};
}

}  // namespace

void LogReader::Add(std::string_view line, bool ended) {
  std::string plain;
  if (line.find('\033') != line.npos || line.find('\0') != line.npos) line = plain = Plain(line);
  if (const Text setting = After(line, "Config param ")) {
    const std::string_view name = setting->substr(0, setting->find(':'));
    const std::string_view value = setting->substr(std::min(setting->size(), name.size() + 1));
    const Key* key = FindKey(name);
    if (key != nullptr && key->rule.secret) {
      return excerpt_.Add(fmt::format("{} (hidden)", line.substr(0, line.size() - value.size())), false);
    }
    run_.config[std::string(name)] = {std::string(Trim(value))};
    return excerpt_.Add(line, false);
  }
  const bool routine = ReadStep(line, ended);
  if (!routine && !ReadEvaluation(line, ended)) {
    ReadFacts(line);
    ReadEnd(line);
  }
  excerpt_.Add(line, routine);
}

bool LogReader::ReadStep(std::string_view line, bool ended) {
  Text fields = After(line, "completed step: ");
  if (!fields) fields = After(line, "completed profiler activation/deactivation step: ");
  const std::optional<int64_t> step = Leading<int64_t>(fields);
  if (!step) return false;
  run_.end = History::End::kUnknown;
  // A last line may have been cut within a number, or only have lost its line feed to a paste.
  if (!takes_metrics_ || (!ended && ShapeOf(*fields) != ShapeOf(last_step_line_))) return true;
  if (std::exchange(starting_, false) && last_step_) {
    ++run_.starts;
    curves_.DropFrom(*step);
    if (*step == 0) run_.notes.emplace_back("The log starts over from step 0, and only its last run is shown");
  }
  AddFields(*fields, *step, kStepTags, "learning/", curves_);
  last_step_ = step;
  last_step_line_ = *fields;
  return true;
}

bool LogReader::ReadEvaluation(std::string_view line, bool ended) {
  Text fields = After(line, "Completed eval after train step ");
  if (!fields) fields = After(line, "eval metrics after step: ");
  std::optional<int64_t> step = Leading<int64_t>(fields);
  if (const Text rest = After(line, "held-out prompts ")) {
    step = Leading<int64_t>(After(*rest, "after step ")).value_or(-1);
    fields = rest->substr(rest->find(':') + 1);
  }
  if (step && ended && takes_metrics_) AddFields(*fields, *step, kEvaluationTags, "eval/", curves_);
  return step.has_value();
}

void LogReader::ReadFacts(std::string_view line) {
  // The platform's version runs on to a second line, which names the chip.
  if (std::exchange(names_device_, false) && After(line, "TPU "))
    run_.facts["Device"] = "TPU " + std::string(*After(line, "TPU "));
  for (const auto& [words, name] : kFactLines) {
    const Text fact = After(line, words);
    if (!fact) continue;
    run_.facts[std::string(name)] = Trim(fact->substr(0, 200));
    names_device_ = Trim(*fact) == "PJRT C API";
    return;
  }
  if (const Text count = After(line, "number parameters: "); Leading(count)) {
    run_.parameters = Leading(After(*count, "billion (")).value_or(std::round(*Leading(count) * 1e3) * 1e6);
    run_.end = History::End::kUnknown;
    starting_ = true;
  } else if (const Text use = After(line, "Using (GB) "); use && Leading(After(*use, "/ "))) {
    run_.device_gib = Leading(After(*use, "/ "));
    run_.state_percent = Leading(After(*use, "("));
    if (const auto share = Leading(After(*use, "and "))) run_.step_gib = *run_.device_gib * *share / 100;
  } else if (const auto size = Leading(After(line, "memory size: "));
             size > 0 && After(line, "Total ") && !After(line, "[eval]")) {
    run_.step_gib = size;
  }
}

void LogReader::ReadEnd(std::string_view line) {
  using enum History::End;
  const std::optional<int64_t> status = Leading<int64_t>(After(line, "EXIT_CODE="));
  if (line.starts_with("error: ") || After(line, "Aborting training due to ")) {
    run_.end = kFailed;
    run_.fault = line;
  } else if (status && *status != 0 && run_.end != kFailed) {
    run_.end = kFailed;
    run_.fault = line;
  } else if (status == 0 || (Leading(After(line, "Finished ")) && After(line, "steps in "))) {
    run_.end = kFinished;
  } else if (Leading(After(line, "Interrupted after "))) {
    run_.end = kInterrupted;
  }
}

void LogReader::Finish() && {
  run_.log = std::move(excerpt_).Finish();
  for (const auto& [tag, logged] : std::move(curves_).Finish()) {
    Series& recorded = run_.curves[tag];
    Series both;
    std::ranges::set_union(recorded, logged, std::back_inserter(both), {}, &Point::step, &Point::step);
    if (tag == kLoss && both.size() > recorded.size()) run_.rounded = true;
    recorded = std::move(both);
  }
}

}  // namespace weft::view
