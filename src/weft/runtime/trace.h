#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

// What the devices of this process do and when, while a trace is on. Any thread may call these.
namespace weft::trace {

using Clock = std::chrono::steady_clock;

enum class Kind : uint8_t {
  kHost,        // What the program is busy with.
  kRun,         // Of an executable.
  kLayer,       // A step of a named scan.
  kOp,          // A kernel.
  kCollective,  // From its start until it has been waited for. Unlike the others, these overlap.
};

struct Span {
  Kind kind;
  int device;
  std::string name;
  Clock::time_point begin;
  std::string detail;
  Clock::time_point end = Clock::now();
};

void Start();
bool IsOn();
void Add(Span span);

// Past this many, only the host's spans are kept. Perfetto could not open much more.
inline constexpr size_t kMostSpans = 1'000'000;
std::vector<Span> Stop();

// The spans as events of Chrome's trace format, each after a comma, under the process `rank`. Times count from
// `origin` on the wall clock, which is the one that machines share.
std::string ToEvents(const std::vector<Span>& spans, int rank, const std::string& host,
                     std::chrono::system_clock::time_point origin);

// A whole file, from the events of one rank or more.
std::string ToFile(std::string events);

}  // namespace weft::trace
