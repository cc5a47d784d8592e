#include "weft/serve/driver.h"

namespace weft {

struct Driver::Job {
  // Once the job has arrived, these are the driver's thread's alone.
  std::vector<EngineRequest> requests;
  std::vector<int64_t> numbers;

  // The rest is under the driver's mutex.
  bool streaming = false;
  int64_t unfinished = 0;
  std::vector<EngineOutput> outputs;
  std::optional<std::chrono::steady_clock::time_point> first_output;
  std::optional<ApiError> failure;
  std::condition_variable news;

  bool Ready() const { return failure || unfinished == 0 || (streaming && !outputs.empty()); }
};

Driver::Ticket::Ticket(Driver& driver, std::vector<EngineRequest> requests, bool streaming)
    : driver_(driver), job_(std::make_shared<Job>()), places_(std::ssize(requests)) {
  job_->requests = std::move(requests);
  job_->streaming = streaming;
  job_->unfinished = places_;
  const std::scoped_lock lock(driver_.mutex_);
  if (driver_.load_.places + places_ > driver_.most_places_) {
    throw ApiError(429, "the server's queue is full. Try again soon", {}, "queue_full");
  }
  driver_.arrivals_.push_back(job_);
  driver_.load_.places += places_;
  driver_.work_.notify_one();
}

Driver::Ticket::~Ticket() {
  const std::scoped_lock lock(driver_.mutex_);
  driver_.load_.places -= places_;
  if (job_->unfinished == 0 || std::erase(driver_.arrivals_, job_) > 0) return;
  driver_.departures_.push_back(job_);
  driver_.work_.notify_one();
}

std::vector<EngineOutput> Driver::Ticket::Take(std::chrono::milliseconds patience) {
  std::unique_lock lock(driver_.mutex_);
  job_->news.wait_for(lock, patience, [&] { return job_->Ready(); });
  if (job_->failure) throw ApiError(*job_->failure);
  if (job_->unfinished == 0) {
    driver_.load_.places -= std::exchange(places_, 0);
  } else if (driver_.closed_) {
    throw ApiError(*driver_.closed_);
  }
  return std::exchange(job_->outputs, {});
}

std::optional<std::chrono::steady_clock::time_point> Driver::Ticket::first_output() const {
  const std::scoped_lock lock(driver_.mutex_);
  return job_->first_output;
}

Driver::Driver(Engine& engine, int64_t most_places, std::function<void()> on_failure)
    : engine_(engine),
      most_places_(most_places),
      on_failure_(std::move(on_failure)),
      load_{.engine = engine.stats()},
      thread_([this] { Run(); }) {}

Driver::~Driver() {
  Close(ApiError(503, "the server has stopped"));
  thread_.join();
}

void Driver::Close(const ApiError& why) {
  const std::scoped_lock lock(mutex_);
  if (!closed_) closed_ = why;
  work_.notify_one();
}

std::optional<ApiError> Driver::closed() const {
  const std::scoped_lock lock(mutex_);
  return closed_;
}

Driver::Load Driver::load() const {
  const std::scoped_lock lock(mutex_);
  return load_;
}

void Driver::Run() {
  try {
    std::vector<EngineOutput> outputs;
    while (Exchange(std::exchange(outputs, {}))) {
      if (!engine_.idle()) outputs = engine_.Step();
    }
  } catch (const std::exception& error) {
    Close(ApiError(500, fmt::format("the engine has failed: {}", error.what())));
    on_failure_();
  }
}

// Hands out a step's outputs, waits until there is work, and tells the engine who came and went. False once closed.
bool Driver::Exchange(std::vector<EngineOutput> outputs) {
  const EngineStats stats = engine_.stats();
  std::unique_lock lock(mutex_);
  load_.engine = stats;
  for (EngineOutput& output : outputs) {
    const auto [job, index] = owners_.at(output.request);
    if (output.finish != Finish::kNotYet) {
      owners_.erase(output.request);
      --job->unfinished;
    }
    if (output.finish == Finish::kError) job->failure.emplace(500, output.error);
    if (!job->first_output) job->first_output = std::chrono::steady_clock::now();
    output.request = index;
    job->outputs.push_back(std::move(output));
    if (job->Ready()) job->news.notify_one();
  }
  work_.wait(lock, [&] { return closed_ || !engine_.idle() || !arrivals_.empty() || !departures_.empty(); });
  if (closed_) return false;
  const auto arrivals = std::exchange(arrivals_, {});
  const auto departures = std::exchange(departures_, {});
  lock.unlock();

  for (const std::shared_ptr<Job>& job : departures) {
    for (const int64_t number : job->numbers) {
      if (owners_.erase(number) > 0) engine_.Cancel(number);
    }
  }
  for (const std::shared_ptr<Job>& job : arrivals) {
    for (EngineRequest& request : job->requests) {
      job->numbers.push_back(engine_.Add(std::move(request)));
      owners_[job->numbers.back()] = {job, std::ssize(job->numbers) - 1};
    }
  }
  return true;
}

}  // namespace weft
