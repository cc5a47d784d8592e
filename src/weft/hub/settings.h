#pragma once

#include <chrono>
#include <string>

#include "weft/base/files.h"

namespace weft {

// How to reach the hub, and where its files go.
struct HubSettings {
  std::string endpoint;  // With no slash at its end.
  Path cache;
  std::string token;  // A secret: it goes into one request header, and nowhere else.
  bool offline = false;
  std::chrono::seconds answer_timeout{10};
  std::chrono::seconds stall_timeout{10};
  std::chrono::milliseconds first_pause{500};  // Before a retry. Each further one is twice as long.
  std::string ca_file;                         // If empty, libcurl's own.
  std::string ca_folder;

  void SetToken(std::string text);

  // From the variables and files that huggingface_hub reads.
  static HubSettings FromEnvironment();
};

}  // namespace weft
