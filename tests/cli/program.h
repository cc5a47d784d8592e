#pragma once

#include <sys/wait.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "support/files.h"
#include "weft/base/random.h"

namespace weft {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Outcome {
  int status;
  std::string out, err;
};

inline void PrintTo(const Outcome& outcome, std::ostream* out) {
  *out << outcome.status << '\n' << outcome.out << outcome.err;
}

// An outcome with this status, whose standard error has all these parts.
template <class... Parts>
auto Exits(int status, const Parts&... parts) {
  return AllOf(testing::Field(&Outcome::status, status), testing::Field(&Outcome::err, HasSubstr(parts))...);
}

// The real program, run by a shell in a folder with a tiny config (my.yml) and some text (books/, valid.txt).
class Program : public testing::Test {
 protected:
  Program() {
    folder_.Write("my.yml",
                  "base_emb_dim: 32\nbase_num_query_heads: 2\nbase_num_kv_heads: 1\nhead_dim: 16\nbase_mlp_dim: 64\n"
                  "base_num_decoder_layers: 2\nmax_target_length: 32\nlearning_rate: 1e-2\n");
    folder_.Write("books/a.txt", Story(1));
    folder_.Write("books/b.txt", Story(2));
    folder_.Write("valid.txt", Story(3));
  }

  static std::string Story(uint64_t seed) {
    const std::vector<std::string> lines{"It was the best of times.\n", "A café opened by the river.\n",
                                         "Nobody came.\n"};
    std::string text;
    for (uint64_t i = 0; i < 100; ++i) text += lines[Random(seed).Below(i, lines.size())];
    return text;
  }

  Outcome Shell(const std::string& script) const {
    const std::string command = fmt::format("cd '{}' && PATH='{}':$PATH && ( {} ) >stdout 2>stderr",
                                            folder_.path().string(), Path(WEFT_PROGRAM).parent_path().string(), script);
    const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    return {WEXITSTATUS(status), Read("stdout"), Read("stderr")};
  }

  Outcome Train(const std::string& keys) const { return Shell("weft train my.yml 'train_files=books/*.txt' " + keys); }
  std::string Read(const Path& name) const { return ReadFile(folder_ / name, 1 << 26); }
  bool Exists(const Path& name) const { return exists(folder_ / name); }

  // A run's metrics, without timings or its name.
  std::vector<nlohmann::json> Records(const Path& file) const {
    std::vector<nlohmann::json> records;
    std::istringstream lines(Read(file));
    for (std::string line; std::getline(lines, line);) {
      nlohmann::json& record = records.emplace_back(nlohmann::json::parse(line));
      for (const char* key : {"run_name", "perf/step_time_seconds", "perf/rollout_seconds",
                              "perf/per_device_tflops_per_sec", "perf/per_device_tokens_per_sec"}) {
        record.erase(key);
      }
    }
    return records;
  }

  void ExpectSameRun(const Path& a, const Path& b, int last_step) const {
    const Path inside = Path("checkpoints") / std::to_string(last_step);
    for (const auto& entry : std::filesystem::directory_iterator(folder_ / a / inside)) {
      const Path file = inside / entry.path().filename();
      EXPECT_TRUE(file.extension() != ".safetensors" || Read(a / file) == Read(b / file)) << file;
    }
    EXPECT_EQ(Records(a / "metrics.jsonl"), Records(b / "metrics.jsonl"));
  }

  TempFolder folder_;
};

}  // namespace weft
