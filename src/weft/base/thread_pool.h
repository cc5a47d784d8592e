#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace weft {

// The cores that this process may use: its affinity mask, or fewer under a container's quota.
int AvailableCores();

// Runs loops on a fixed set of threads, of which the caller is one. It allocates nothing once it is built.
class ThreadPool {
 public:
  explicit ThreadPool(int threads = AvailableCores());
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Of all loops so far: their tasks, and how many they could have run in as many turns of every thread.
  int64_t tasks_run() const { return tasks_run_; }
  int64_t places() const { return places_; }

  // Calls body(task, thread) for each task in [0, tasks). The body must not throw, or use the pool itself.
  template <class Body>
  void For(int64_t tasks, const Body& body) {
    Run(tasks, &body, [](const void* f, int64_t task, int thread) { (*static_cast<const Body*>(f))(task, thread); });
  }

  // Calls body(begin, end, thread) for pieces of [0, count), each `grain` long but the last.
  template <class Body>
  void ForRanges(int64_t count, int64_t grain, const Body& body) {
    For((count + grain - 1) / grain, [&](int64_t task, int thread) {
      const int64_t begin = task * grain;
      body(begin, count - begin < grain ? count : begin + grain, thread);
    });
  }

 private:
  using Call = void (*)(const void* body, int64_t task, int thread);

  void Run(int64_t tasks, const void* body, Call call);
  void TakeTasks(int thread);
  void Serve(int thread);

  const void* body_ = nullptr;
  Call call_ = nullptr;  // Null tells the workers to leave.
  int64_t tasks_ = 0, tasks_run_ = 0, places_ = 0;
  alignas(64) std::atomic<int64_t> next_task_{0};
  alignas(64) std::atomic<uint32_t> round_{0};
  alignas(64) std::atomic<uint32_t> busy_{0};
  std::vector<std::thread> workers_;
};

}  // namespace weft
