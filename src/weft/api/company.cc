#include "weft/api/company.h"

#include <atomic>
#include <cstdlib>

#include "weft/base/log.h"
#include "weft/cluster/agree.h"

namespace weft {
namespace {

std::atomic<bool> deserted = false;

void TakeLeave() {
  if (!deserted) cluster::Leave();
}

}  // namespace

void JoinCompany() {
  deserted = false;
  if (!cluster::IsFirst()) MuteLog();
  [[maybe_unused]] static const int registered = std::atexit(TakeLeave);
}

void DesertCompany() { deserted = true; }

}  // namespace weft
