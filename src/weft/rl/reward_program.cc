#include "weft/rl/reward_program.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>
#include <thread>

#include "weft/base/error.h"
#include "weft/base/process.h"
#include "weft/base/shallow_json.h"
#include "weft/base/text.h"
#include "weft/jinja/strings.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr int64_t kSpareBytes = 16 << 20;
constexpr double kLargestReward = 1e30;

// A file with no name. Unlike a pipe, it holds neither side up, however the program reads and writes.
class Scratch {
 public:
  explicit Scratch(std::string_view text = {}) : file_(std::tmpfile(), &std::fclose) {
    Require(file_ != nullptr && pwrite(descriptor(), text.data(), text.size(), 0) == std::ssize(text),
            "it could not be given a temporary file: {}", std::strerror(errno));
  }

  int descriptor() const { return fileno(file_.get()); }

  int64_t size() const {
    struct stat status{};
    fstat(descriptor(), &status);
    return status.st_size;
  }

  std::string Read() const {
    std::string text(size(), '\0');
    text.resize(std::max<int64_t>(pread(descriptor(), text.data(), text.size(), 0), 0));
    return text;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

std::string InputOf(std::span<const Attempt> attempts) {
  std::string lines;
  for (const auto& [problem, text, finished, messages] : attempts) {
    Json line{{"prompt", problem->question},
              {"completion", text},
              {"finished", finished},
              {"answer", problem->answers.empty() ? Json() : Json(problem->answers[0])}};
    if (!messages.empty()) line["messages"] = Json::parse(messages);
    const std::string own = line.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
    lines += fmt::format(R"({},"record":{}}})", own.substr(0, own.size() - 1), problem->record) + '\n';
  }
  return lines;
}

std::optional<std::string> Run(const Config& c, std::string_view input, int64_t most_bytes,
                               const std::function<bool()>& stop) {
  const Scratch in(input);
  const Scratch out;
  const Stopwatch clock;
  Process program({"/bin/sh", "-c", c.reward_program}, in.descriptor(), out.descriptor());
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    const std::optional<int> status = program.Poll();
    if (stop()) return std::nullopt;
    Require(out.size() <= most_bytes, "it wrote more than {} bytes, which cannot all be rewards", most_bytes);
    if (status == 0) return out.Read();
    if (status > 128) Fail("it was ended by signal {} ({})", *status - 128, strsignal(*status - 128));
    if (status) Fail("it exited with status {}{}", *status, status >= 126 ? ", as the shell could not run it" : "");
    Require(clock.seconds() < c.reward_worker_timeout_seconds,
            "it did not finish within reward_worker_timeout_seconds={}, and was killed",
            c.reward_worker_timeout_seconds);
  }
}

// Nothing unless it has a reward or a reply.
std::optional<Verdict> ParseLine(std::string_view line) {
  RequireShallow(line, kMostJsonNesting, "output");
  Json value = Json::parse(line, nullptr, false);
  if (value.is_boolean()) return Verdict{.reward = value == true ? 1.0 : 0.0, .correct = value == true};
  if (!value.is_object()) value = Json{{"reward", value.is_number() ? value : Json()}};
  const Json reply = value["reply"];
  const Json reward = value.value("reward", reply.is_null() ? Json() : Json(0));
  const Json correct = value["correct"];
  if (!reward.is_number() || std::abs(reward.get<double>()) > kLargestReward) return std::nullopt;
  if (!correct.is_null() && !correct.is_boolean()) return std::nullopt;
  return Verdict{.reward = reward,
                 .correct = correct.is_null() ? std::nullopt : std::optional(correct == true),
                 .reply = reply.is_null() ? "" : reply.dump()};
}

std::vector<Verdict> WithAnswers(std::vector<Verdict> verdicts, std::span<const Attempt> attempts) {
  for (size_t i = 0; i < verdicts.size(); ++i) verdicts[i].answer = jinja::Strip(attempts[i].text);
  return verdicts;
}

}  // namespace

std::vector<Verdict> RunRewardFunction(const RewardFunction& reward, std::span<const Attempt> attempts) {
  std::vector<Verdict> verdicts = reward(attempts);
  Require(verdicts.size() == attempts.size(), "the reward function gave {} rewards for {} completions", verdicts.size(),
          attempts.size());
  for (const Verdict& verdict : verdicts) {
    Require(std::abs(verdict.reward) <= kLargestReward, "the reward function gave {}, and a reward must be within ±{}",
            verdict.reward, kLargestReward);
  }
  return WithAnswers(std::move(verdicts), attempts);
}

std::vector<Verdict> ParseRewards(std::string_view output, int64_t count) {
  if (output.starts_with(kByteOrderMark)) output.remove_prefix(kByteOrderMark.size());
  std::vector<Verdict> verdicts;
  for (int64_t number = 1; !output.empty(); ++number) {
    const size_t end = std::min(output.find('\n'), output.size() - 1) + 1;
    const std::string_view line = jinja::Strip(output.substr(0, end));
    output.remove_prefix(end);
    if (line.empty()) continue;
    const std::optional<Verdict> verdict = ParseLine(line);
    Require(
        verdict.has_value(),
        R"(it wrote {:?} on line {}. A line must be a finite number, true or false, or an object like {{"reward": 0.5, )"
        R"("correct": false}}, and other text belongs on standard error)",
        line.substr(0, 80), number);
    verdicts.push_back(*verdict);
  }
  Require(std::ssize(verdicts) == count, "it wrote {} rewards for {} completions, and must write one line for each",
          verdicts.size(), count);
  return verdicts;
}

std::optional<std::vector<Verdict>> RunRewardProgram(const Config& config, std::span<const Attempt> attempts,
                                                     const std::function<bool()>& stop) {
  const std::string input = InputOf(attempts);
  try {
    // A program may hand each line back with its reward added.
    const std::optional<std::string> output = Run(config, input, 2 * std::ssize(input) + kSpareBytes, stop);
    if (!output) return std::nullopt;
    return WithAnswers(ParseRewards(*output, std::ssize(attempts)), attempts);
  } catch (const Error& error) {
    const Path kept = config.RunFolder() / "reward_input.jsonl";
    WriteFile(kept, input);
    Fail("reward_program `{}` failed: {}. Its input is in {}", config.reward_program, error.what(), kept.string());
  }
}

}  // namespace weft
