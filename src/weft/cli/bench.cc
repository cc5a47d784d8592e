#include <fmt/ranges.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"
#include "weft/base/text.h"
#include "weft/cli/commands.h"
#include "weft/cli/model_arguments.h"
#include "weft/inference/benchmark.h"
#include "weft/report/table.h"
#include "weft/train/log_lines.h"

namespace weft {
namespace {

double Rate(const PrefillTime& time) { return static_cast<double>(time.length) / time.seconds; }

// Null without the key.
nlohmann::ordered_json ReadDimensions(const Config& config) {
  constexpr int kMostDimensions = 1024;
  const std::string& file = config.inference_metadata_file;
  if (file.empty()) return {};
  const std::string text = ReadText(file, 1 << 20);
  RequireShallow(text, kMostJsonNesting, file, kMostDimensions);
  auto dimensions = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
  Require<UsageError>(dimensions.is_object(), "inference_metadata_file: {} must hold a JSON object", file);
  return dimensions;
}

// The names are MaxText's, where it has one.
std::string ToJson(const InferenceTimes& times, const nlohmann::ordered_json& dimensions) {
  nlohmann::ordered_json json;
  for (const char* stage : {"prefill", "autoregressive"}) json[stage] = nlohmann::ordered_json::array();
  for (const PrefillTime& time : times.prefill) {
    json["prefill"].push_back(
        {{"length", time.length}, {"time_in_ms", 1e3 * time.seconds}, {"tokens_per_second", Rate(time)}});
  }
  for (const GenerateTime& time : times.generate) {
    json["autoregressive"].push_back({{"global_batch_size", time.streams},
                                      {"step_in_ms", 1e3 * time.step_seconds},
                                      {"total_throughput_tokens_per_second", time.tokens_per_second}});
  }
  for (const PrefillTime& time : times.multisampling) {
    json["prefill-multisampling"].push_back(
        {{"length", time.length}, {"num_samples", time.samples}, {"time_in_ms", 1e3 * time.seconds}});
  }
  if (!dimensions.is_null()) json["dimensions"] = dimensions;
  return json.dump() + '\n';
}

std::string ToTables(const InferenceTimes& times) {
  const auto row = [](int64_t size, double seconds, double rate) {
    return Strings{WithCommas(size), fmt::format("{:.2f}", 1e3 * seconds), fmt::format("{:.1f}", rate)};
  };
  TableRows prefill{{"Prompt", "First token, ms", "Tokens/s"}};
  TableRows sampled{{"Prompt", "Samples", "First tokens, ms"}};
  TableRows generate{{"Streams", "Step, ms", "Tokens/s"}};
  for (const PrefillTime& time : times.prefill) prefill.push_back(row(time.length, time.seconds, Rate(time)));
  for (const PrefillTime& time : times.multisampling)
    sampled.push_back({WithCommas(time.length), WithCommas(time.samples), fmt::format("{:.2f}", 1e3 * time.seconds)});
  for (const GenerateTime& time : times.generate)
    generate.push_back(row(time.streams, time.step_seconds, time.tokens_per_second));
  Strings tables;
  for (const TableRows& rows : {prefill, sampled, generate}) {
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
  const auto dimensions = ReadDimensions(config);
  benchmark.Fit(config);
  const std::unique_ptr<Engine> engine = OpenEngine(config, *model);
  const InferenceTimes times = benchmark.Run(*engine, config);
  if (config.profiler == "ops") LogProfile(engine->Profile(), engine->stats().steps);
  std::cout << (json ? ToJson(times, dimensions) : ToTables(times));
  if (const std::string& file = config.inference_microbenchmark_log_file_path; !file.empty())
    WriteFile(file, ToJson(times, dimensions));
  return 0;
}

}  // namespace weft
