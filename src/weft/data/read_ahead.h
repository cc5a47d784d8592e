#pragma once

#include <array>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "weft/data/batch.h"

namespace weft {

// The same batches, positions and faults as `source` gives, but read beforehand by another thread. It expects each
// batch to have the rows of the last, and starts over from the position when one has not.
class ReadAhead final : public BatchSource {
 public:
  explicit ReadAhead(std::shared_ptr<BatchSource> source)
      : source_(std::move(source)), position_(source_->Position()) {}
  ~ReadAhead() override { Stop(); }

  bool Next(Batch& batch) override;
  bool fills_extras() const override { return source_->fills_extras(); }
  std::string Position() const override { return position_; }
  void Seek(std::string_view position) override;

 private:
  struct Slot {
    Batch batch;
    std::string position;  // After it.
    bool filled = false;   // The data had not run out.
    std::exception_ptr fault;
  };

  void Start(const Batch& like);
  void Stop();
  void Work();

  std::shared_ptr<BatchSource> source_;
  std::string position_;
  std::array<Slot, 4> slots_;  // A ring.
  std::thread reader_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  size_t read_ = 0, taken_ = 0;
  bool stopping_ = false;
};

}  // namespace weft
