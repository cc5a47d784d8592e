#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>

#include "weft/inference/engine.h"
#include "weft/serve/api_error.h"

namespace weft {

// Steps an engine on a thread of its own, for requests that come from any other. That thread never waits for a client.
class Driver {
  struct Job;

 public:
  // A place in the queue for each of `requests`. Destroying it cancels what is unfinished.
  class Ticket {
   public:
    // Throws a 429 if there is no room. Only a `streaming` ticket is woken before its last output.
    Ticket(Driver& driver, std::vector<EngineRequest> requests, bool streaming);
    ~Ticket();
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

    // The outputs since the last call, with `request` as an index of `requests`. It waits for some up to `patience`.
    // Throws an ApiError if a request has failed.
    std::vector<EngineOutput> Take(std::chrono::milliseconds patience);

    bool done() const { return places_ == 0; }  // The last output has been taken.
    std::optional<std::chrono::steady_clock::time_point> first_output() const;

   private:
    Driver& driver_;
    std::shared_ptr<Job> job_;
    int64_t places_;
  };

  struct Load {
    EngineStats engine;
    int64_t places = 0;  // Those that tickets hold.
  };

  // If a step throws, the driver closes and calls `on_failure`.
  Driver(Engine& engine, int64_t most_places, std::function<void()> on_failure);
  ~Driver();

  // From now on every ticket that is not finished fails so.
  void Close(const ApiError& why);
  std::optional<ApiError> closed() const;

  Load load() const;

 private:
  void Run();
  bool Exchange(std::vector<EngineOutput> outputs);

  Engine& engine_;
  const int64_t most_places_;
  const std::function<void()> on_failure_;
  std::unordered_map<int64_t, std::pair<std::shared_ptr<Job>, int64_t>> owners_;  // The driver's thread's alone.

  mutable std::mutex mutex_;
  std::condition_variable work_;
  std::vector<std::shared_ptr<Job>> arrivals_, departures_;
  Load load_;
  std::optional<ApiError> closed_;

  std::thread thread_;
};

}  // namespace weft
