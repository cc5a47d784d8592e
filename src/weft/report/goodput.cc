#include "weft/report/goodput.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "weft/base/error.h"
#include "weft/report/last_line.h"

namespace weft {
namespace {

using Json = nlohmann::json;

struct Names {
  const char *key, *words;
};
constexpr std::array<Names, 6> kPhases{{{"training", "training"},
                                        {"start_up", "start-up"},
                                        {"data", "data"},
                                        {"checkpoints", "checkpoints"},
                                        {"evaluation", "evaluation"},
                                        {"repeated_steps", "repeated steps"}}};

}  // namespace

std::string_view Describe(Phase phase) { return kPhases[static_cast<size_t>(phase)].words; }

std::optional<GoodputTotals> ReadGoodput(const Path& path) {
  Json record = Json::parse(LastWholeLine(path), nullptr, false);
  if (!record.is_object() || !record["starts"].is_number_integer() || !record["seconds"].is_object()) return {};
  GoodputTotals totals{record["starts"].get<int64_t>()};
  for (size_t i = 0; i < kPhases.size(); ++i) {
    const Json& seconds = record["seconds"][kPhases[i].key];
    totals.seconds[i] = seconds.is_number() ? seconds.get<double>() : 0;
  }
  return totals;
}

Goodput::Goodput(const Path& path, Stopwatch clock) : clock_(clock) {
  if (path.empty()) return;
  if (const std::optional<GoodputTotals> before = ReadGoodput(path)) {
    starts_ += before->starts;
    seconds_ = before->seconds;
    WriteFile(path, LastWholeLine(path) + '\n');
  } else {
    RemoveAll(path);
  }
  file_.emplace(path, File::Mode::kAppend);
}

double Goodput::total() const { return std::accumulate(seconds_.begin(), seconds_.end(), 0.0); }

void Goodput::Enter(Phase phase) {
  const double now = clock_.seconds();
  seconds_[static_cast<size_t>(phase_)] += now - entered_;
  phase_ = phase;
  entered_ = now;
  if (now < due_) return;
  due_ = now + std::clamp(now / 100, 0.05, 60.0);
  Write();
}

void Goodput::Write() {
  if (!file_) return;
  nlohmann::ordered_json record{{"format_version", kVersion}, {"starts", starts_}, {"goodput", seconds_[0] / total()}};
  for (size_t i = 0; i < kPhases.size(); ++i) record["seconds"][kPhases[i].key] = seconds_[i];
  file_->Write(record.dump() + '\n');
}

std::string Goodput::Finish() {
  due_ = 0;
  Enter(phase_);
  if (file_) file_->Sync();
  std::string text = fmt::format("Goodput: {:.1f}% of {}", 100 * seconds_[0] / total(), DescribeDuration(total()));
  if (starts_ > 1) text += fmt::format(" over {} starts", starts_);
  for (size_t i = 0; i < kPhases.size(); ++i) {
    text += fmt::format("{} {} {:.1f}s", i == 0 ? ":" : ",", kPhases[i].words, seconds_[i]);
  }
  return text;
}

}  // namespace weft
