#pragma once

#include "weft/base/log.h"
#include "weft/config/config.h"

namespace weft {

// Gives unset keys their values, and reports them as they are by then.
class Choices {
 public:
  explicit Choices(Config& config) : config_(config) {}

  void Offer(std::string_view key, int64_t value) {
    if (config_.IsSet(key)) return;
    config_.Choose(key, std::to_string(value));
    keys_.emplace_back(key);
  }

  void Report() const {
    std::string settings;
    for (const std::string& key : keys_) settings += fmt::format(" {}={}", key, config_.Values().at(key));
    if (!settings.empty()) Log("Chosen for this data, model and machine:{}", settings);
  }

 private:
  Config& config_;
  Strings keys_;
};

}  // namespace weft
