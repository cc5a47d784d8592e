#pragma once

#include <memory>

#include "weft/base/process.h"
#include "weft/report/metrics.h"

namespace weft {

struct WandbOptions {
  std::string project, name;
  Path folder;           // The run's, which keeps the id that W&B knows it by.
  bool resumed = false;  // Otherwise it gets a new one.
  std::map<std::string, std::string> config;
};

// Sends metrics to Weights & Biases. Its client is in Python, so they go through a process of Weft's Python package.
class WandbWriter {
 public:
  // Throws unless W&B has opened the run.
  explicit WandbWriter(const WandbOptions& options);
  ~WandbWriter();  // Waits for the last upload.
  WandbWriter(const WandbWriter&) = delete;
  WandbWriter& operator=(const WandbWriter&) = delete;

  // A fault here is only a warning, as it is not worth a run.
  void Write(int64_t step, const Metrics& metrics);

 private:
  class Socket;

  std::unique_ptr<Socket> socket_;  // Null once the client has stopped reading.
  std::optional<Process> client_;
};

}  // namespace weft
