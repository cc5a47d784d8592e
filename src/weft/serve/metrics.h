#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>

#include "weft/serve/driver.h"

namespace weft {

// What /metrics shows. Thread-safe.
class ServerMetrics {
 public:
  // `route` is a constant of the server's, and never a client's text.
  void CountRequest(std::string_view route, int status);
  void TimeCompletion(double first_token_seconds, double seconds);

  // In Prometheus's text format.
  std::string Text(const Driver::Load& load) const;

 private:
  struct Histogram {
    static constexpr std::array kBounds{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 25., 50., 100., 250.};

    void Add(double seconds);
    std::string Text(std::string_view name, std::string_view help) const;

    std::array<int64_t, kBounds.size()> within{};
    int64_t count = 0;
    double sum = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, int64_t> requests_;
  Histogram first_token_, duration_;
};

}  // namespace weft
