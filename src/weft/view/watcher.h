#pragma once

#include <mutex>

#include "weft/report/page_server.h"
#include "weft/report/progress.h"
#include "weft/view/report.h"

namespace weft::view {

// Serves the report of runs that are under way, or yet to start, to this machine alone.
class Watcher {
 public:
  Watcher(std::vector<Path> paths, const Tolerance& tolerance, int port);

  std::string url() const { return server_.url(); }

 private:
  PageServer::Page Answer(const PageServer::Request& request);
  void Refresh();

  const std::vector<Path> paths_;
  const Tolerance tolerance_;
  std::mutex mutex_;
  Stopwatch clock_;
  double due_ = 0;
  std::string edition_;  // Stands for the sizes and times of the files that were read.
  std::string data_, fault_;
  PageServer server_;  // After all that its threads use.
};

}  // namespace weft::view
