#include "weft/data/read_ahead.h"

#include <algorithm>

namespace weft {

void ReadAhead::Start(const Batch& like) {
  for (Slot& slot : slots_) {
    slot = {MakeBatch(like.rows, like.total_rows, like.inputs.shape()[1])};
    if (!fills_extras()) continue;
    for (const Array& extra : like.extras) slot.batch.extras.emplace_back(extra.dtype(), extra.shape());
  }
  read_ = taken_ = 0;
  stopping_ = false;
  reader_ = std::thread([this] { Work(); });
}

void ReadAhead::Stop() {
  if (!reader_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  reader_.join();
}

void ReadAhead::Work() {
  for (bool more = true; more; changed_.notify_all()) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || read_ - taken_ < slots_.size(); });
    if (stopping_) return;
    Slot& slot = slots_[read_ % slots_.size()];
    lock.unlock();
    try {
      slot.filled = source_->Next(slot.batch);
      slot.position = source_->Position();
    } catch (const std::exception&) {
      slot.fault = std::current_exception();
    }
    more = slot.filled && !slot.fault;
    lock.lock();
    ++read_;
  }
}

bool ReadAhead::Next(Batch& batch) {
  const Batch& expected = slots_[0].batch;
  if (reader_.joinable() && (batch.total_rows != expected.total_rows || batch.rows != expected.rows)) Seek(position_);
  if (!reader_.joinable()) Start(batch);

  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return read_ > taken_; });
  const Slot& slot = slots_[taken_ % slots_.size()];
  if (slot.fault) std::rethrow_exception(slot.fault);
  if (!slot.filled) return false;
  for (const auto array : {&Batch::inputs, &Batch::targets, &Batch::positions, &Batch::segments, &Batch::scored}) {
    std::ranges::copy((slot.batch.*array).ints(), (batch.*array).ints().begin());
  }
  for (size_t i = 0; i < slot.batch.extras.size(); ++i) {
    std::copy_n(slot.batch.extras[i].data(), slot.batch.extras[i].bytes(), batch.extras.at(i).data());
  }
  position_ = slot.position;
  ++taken_;
  changed_.notify_all();
  return true;
}

void ReadAhead::Seek(std::string_view position) {
  Stop();
  source_->Seek(position_);  // In case the other is refused.
  source_->Seek(position);
  position_ = source_->Position();
}

}  // namespace weft
