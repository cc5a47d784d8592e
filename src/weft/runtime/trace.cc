#include "weft/runtime/trace.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include "weft/base/json_writer.h"

namespace weft::trace {
namespace {

std::atomic<bool> on = false;
std::mutex recorded_mutex;
std::vector<Span> recorded;

constexpr std::array kCategories{"host", "run", "layer", "op", "collective"};

// Perfetto takes these for ids of one system: 0 is special, and no thread may have another process's.
int ProcessId(int rank) { return rank + 1; }
int ThreadId(int rank, const Span& span) {
  return span.kind == Kind::kHost ? ProcessId(rank) : 1'000'000 + span.device;
}

std::string Quoted(std::string_view text) {
  JsonWriter json;
  json.String(text);
  return std::string(json.text());
}

}  // namespace

void Start() { on = true; }
bool IsOn() { return on.load(std::memory_order_relaxed); }

void Add(Span span) {
  const std::scoped_lock lock(recorded_mutex);
  if (on && (recorded.size() < kMostSpans || span.kind == Kind::kHost)) recorded.push_back(std::move(span));
}

std::vector<Span> Stop() {
  const std::scoped_lock lock(recorded_mutex);
  on = false;
  std::ranges::reverse(recorded);  // Of two that begin together, the outer was added later and must come first.
  std::ranges::stable_sort(recorded, {}, &Span::begin);
  return std::exchange(recorded, {});
}

std::string ToEvents(const std::vector<Span>& spans, int rank, const std::string& host,
                     std::chrono::system_clock::time_point origin) {
  const auto zero = Clock::now() - (std::chrono::system_clock::now() - origin);
  const auto microseconds = [](auto time) { return std::chrono::duration<double, std::micro>(time).count(); };
  std::string text;
  const auto add = [&](char type, int thread, std::string_view name, std::string_view rest) {
    text += fmt::format(",\n{{\"ph\":\"{}\",\"pid\":{},\"tid\":{},\"name\":{},{}}}", type, ProcessId(rank), thread,
                        Quoted(name), rest);
  };
  const auto label = [&](int thread, std::string_view what, const std::string& name) {
    add('M', thread, what, fmt::format(R"("args":{{"name":{}}})", Quoted(name)));
  };
  label(ProcessId(rank), "process_name", fmt::format("rank {} on {}", rank, host));

  std::set<int> threads;
  int64_t collectives = 0;
  for (const Span& span : spans) {
    const int thread = ThreadId(rank, span);
    const std::string place = span.kind == Kind::kHost ? "host" : fmt::format("device {}", span.device);
    if (threads.insert(thread).second) label(thread, "thread_name", place);
    const auto at = [&](Clock::time_point time) {
      return fmt::format(R"("cat":"{}","ts":{:.3f})", kCategories[static_cast<size_t>(span.kind)],
                         microseconds(time - zero));
    };
    const std::string detail = span.detail.empty() ? "" : fmt::format(R"(,"args":{{"of":{}}})", Quoted(span.detail));
    if (span.kind == Kind::kCollective) {
      const std::string id = fmt::format(R"(,"id2":{{"local":"{:#x}"}})", ++collectives);
      const std::string name = fmt::format("{}: {}", place, span.name);
      add('b', thread, name, fmt::format("{}{}{}", at(span.begin), id, detail));
      add('e', thread, name, at(span.end) + id);
    } else {
      add('X', thread, span.name,
          fmt::format(R"({},"dur":{:.3f}{})", at(span.begin), microseconds(span.end - span.begin), detail));
    }
  }
  return text;
}

std::string ToFile(std::string events) {
  events.replace(0, 1, R"({"traceEvents":[)");  // In place of the first comma.
  events += "\n]}\n";
  return events;
}

}  // namespace weft::trace
