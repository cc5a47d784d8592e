#include "weft/base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace weft {
namespace {

// Kernels follow each other within microseconds, so poll for a while before paying for a sleep and a wake-up.
// Polling yields, or two runs that share the cores would spend their time waiting for each other.
void AwaitChange(const std::atomic<uint32_t>& value, uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  while (value.load(std::memory_order_acquire) == old) {
    if (std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    } else {
      value.wait(old, std::memory_order_acquire);
    }
  }
}

}  // namespace

int AvailableCores() {
  auto cores = static_cast<int64_t>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) cores = CPU_COUNT(&mask);
#endif
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

ThreadPool::ThreadPool(int threads) {
  for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { Serve(thread); });
}

ThreadPool::~ThreadPool() {
  call_ = nullptr;
  ++round_;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int64_t tasks, const void* body, Call call) {
  body_ = body;
  call_ = call;
  tasks_ = tasks;
  tasks_run_ += tasks;
  places_ += (tasks + threads() - 1) / threads() * threads();
  next_task_.store(0, std::memory_order_relaxed);
  if (tasks > 1) {
    busy_ = static_cast<uint32_t>(workers_.size());
    ++round_;
    round_.notify_all();
  }
  TakeTasks(0);
  for (uint32_t busy = busy_; busy != 0; busy = busy_) AwaitChange(busy_, busy);
}

void ThreadPool::TakeTasks(int thread) {
#ifdef __SSE__
  // Subnormal numbers can be a hundred times slower on x86, so tasks take them as zero, as XLA does.
  constexpr unsigned kFlushSubnormals = 0x8040;
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | kFlushSubnormals);
#endif
  for (int64_t task = next_task_++; task < tasks_; task = next_task_++) call_(body_, task, thread);
#ifdef __SSE__
  _mm_setcsr(mode);
#endif
}

void ThreadPool::Serve(int thread) {
  for (uint32_t seen = 0;; ++seen) {
    AwaitChange(round_, seen);
    if (call_ == nullptr) return;
    TakeTasks(thread);
    if (--busy_ == 0) busy_.notify_one();
  }
}

}  // namespace weft
