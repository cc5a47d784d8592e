#include "weft/jinja/budget.h"

#include <utility>

#include "weft/base/error.h"

namespace weft::jinja {
namespace {

thread_local int64_t work_left = INT64_MAX;

}  // namespace

Budget::Budget(int64_t work) : outer_(std::exchange(work_left, work)) {}
Budget::~Budget() { work_left = outer_; }

void Spend(int64_t work) {
  Require(work <= work_left, "it takes too much work: a loop does not end, or the input is too large");
  work_left -= work;
}

void RequireShortText(int64_t bytes) {
  Require(bytes <= kMostTextBytes, "a text is longer than the limit of {} MiB", kMostTextBytes >> 20);
}

}  // namespace weft::jinja
