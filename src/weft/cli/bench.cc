#include <fmt/ranges.h>

#include <iostream>

#include "weft/base/error.h"
#include "weft/cli/commands.h"
#include "weft/cli/model_arguments.h"
#include "weft/inference/benchmark.h"
#include "weft/report/table.h"
#include "weft/train/log_lines.h"

namespace weft {
namespace {

double Rate(const PrefillTime& time) { return static_cast<double>(time.length) / time.seconds; }

// The names are MaxText's, where it has one.
std::string ToJson(const InferenceTimes& times) {
  Strings prefill;
  Strings generate;
  for (const PrefillTime& time : times.prefill) {
    prefill.push_back(fmt::format(R"({{"length": {}, "time_in_ms": {:.4f}, "tokens_per_second": {:.3f}}})", time.length,
                                  1e3 * time.seconds, Rate(time)));
  }
  for (const GenerateTime& time : times.generate) {
    generate.push_back(fmt::format(
        R"({{"global_batch_size": {}, "step_in_ms": {:.4f}, "total_throughput_tokens_per_second": {:.3f}}})",
        time.streams, 1e3 * time.step_seconds, time.tokens_per_second));
  }
  return fmt::format("{{\"prefill\": [{}], \"autoregressive\": [{}]}}\n", fmt::join(prefill, ", "),
                     fmt::join(generate, ", "));
}

std::string ToTables(const InferenceTimes& times) {
  const auto row = [](int64_t size, double seconds, double rate) {
    return Strings{WithCommas(size), fmt::format("{:.2f}", 1e3 * seconds), fmt::format("{:.1f}", rate)};
  };
  TableRows prefill{{"Prompt", "First token, ms", "Tokens/s"}};
  TableRows generate{{"Streams", "Step, ms", "Tokens/s"}};
  for (const PrefillTime& time : times.prefill) prefill.push_back(row(time.length, time.seconds, Rate(time)));
  for (const GenerateTime& time : times.generate)
    generate.push_back(row(time.streams, time.step_seconds, time.tokens_per_second));
  Strings tables;
  for (const TableRows& rows : {prefill, generate}) {
    if (rows.size() > 1) tables.push_back(FormatTable(rows, 0));
  }
  return fmt::format("{}", fmt::join(tables, "\n"));
}

}  // namespace

int BenchCommand(std::span<const std::string> args) {
  Require<UsageError>(!args.empty() && args[0] == "inference",
                      "usage: weft bench inference MODEL [KEY=VALUE ...] [--json]");
  Strings settings(args.begin() + 1, args.end());
  const bool json = std::erase(settings, "--json") > 0;
  auto [config, model] = ReadModelArguments("bench inference", settings);
  const InferenceBenchmark benchmark(config);
  benchmark.Fit(config);
  const std::unique_ptr<Engine> engine = OpenEngine(config, *model);
  const InferenceTimes times = benchmark.Run(*engine, config);
  if (config.profiler == "ops") LogProfile(engine->Profile(), engine->stats().steps);
  std::cout << (json ? ToJson(times) : ToTables(times));
  if (const std::string& file = config.inference_microbenchmark_log_file_path; !file.empty())
    WriteFile(file, ToJson(times));
  return 0;
}

}  // namespace weft
