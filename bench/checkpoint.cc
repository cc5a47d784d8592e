// Usage: weft_checkpoint_bench [CONFIG.yml] KEY=VALUE...
//
// Times how long a save stops training, against one memcpy of as many bytes as the state has, in turns in one process.
// It saves to the run's folder, which must be new, and removes that at the end.

#include <algorithm>
#include <cstring>
#include <iostream>

#include "weft/base/error.h"
#include "weft/base/memory.h"
#include "weft/hardware/open.h"
#include "weft/report/progress.h"
#include "weft/report/table.h"
#include "weft/train/fit.h"
#include "weft/train/inputs.h"
#include "weft/train/saver.h"

namespace weft {
namespace {

constexpr int kRounds = 5;

double Time(const auto& action) {
  const Stopwatch clock;
  action();
  return clock.seconds();
}

double Median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void Measure(Config config) {
  Require(!Inspect(config.RunFolder()).exists(), "{} exists. Name another run_name", config.RunFolder().string());
  config.enable_checkpointing = true;
  config.checkpoint_period = config.max_num_checkpoints_to_keep = 1;
  const RunFolder folder(config);
  const auto backend = OpenBackend(config);
  const Inputs inputs = OpenInputs(config, folder, nullptr, *backend);
  FitRemat(config, *backend);
  TrainStep step(config, *backend);
  const int64_t need = 4 * step.state_bytes() + step.working_bytes();  // With the snapshot, and the memcpy's two ends.
  Require(need <= Room(*backend), "this needs {} of memory. Name a smaller model", DescribeBytes(need));
  step.Start([&](const NamedPieces& weights) { InitializeWeights(step.weights(), config.init_weights_seed, weights); });
  Require(inputs.train->Next(step.batch()), "there is no data");
  Saver saver(config, folder, step, *backend, {});

  const int64_t bytes = step.state_bytes() * std::ssize(backend->devices().local);
  const auto from = AllocateZeros(bytes);
  const auto to = AllocateZeros(bytes);
  for (std::byte* memory : {from.get(), to.get()}) std::memset(memory, 1, bytes);

  int64_t next = 0;
  const auto train = [&] {
    step.Run(next++);
    step.metrics();
  };
  const auto save = [&](bool in_background) { saver.Save(*saver.Due(next - 1), {.step = next - 1}, in_background); };
  std::vector<double> copies, stalls, waits, alone, beside;
  train();
  saver.Finish();
  for (int round = 0; round < kRounds; ++round) {
    copies.push_back(Time([&] { std::memcpy(to.get(), from.get(), bytes); }));
    alone.push_back(Time(train));
    stalls.push_back(Time([&] { save(true); }));
    beside.push_back(Time(train));
    saver.Finish();
    waits.push_back(Time([&] { save(false); }));
  }
  RemoveAll(folder.path());

  TableRows rows{{"", "median ms", "least", "most", "memcpys"}};
  for (const auto& [name, times] : {std::pair("one memcpy, on one thread", copies),
                                    {"the stall of a save", stalls},
                                    {"with async_checkpointing=false", waits},
                                    {"a step", alone},
                                    {"a step beside the writer", beside}}) {
    const auto milliseconds = [](double seconds) { return fmt::format("{:.1f}", 1000 * seconds); };
    rows.push_back({name, milliseconds(Median(times)), milliseconds(std::ranges::min(times)),
                    milliseconds(std::ranges::max(times)), fmt::format("{:.2f}", Median(times) / Median(copies))});
  }
  std::cout << fmt::format("{} of state; {}\n{}\n", DescribeBytes(bytes), backend->Describe(), FormatTable(rows, 1));
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) try {
  weft::Measure(weft::LoadConfig("checkpoint-bench", weft::Strings(argv + 1, argv + argc)));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
