#include "weft/arrow/bounded_pool.h"

#include <arrow/memory_pool.h>
#include <unistd.h>

namespace weft {
namespace {

class Pool final : public arrow::CappedMemoryPool {
 public:
  Pool() : CappedMemoryPool(arrow::system_memory_pool(), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2) {}

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** out) override {
    ARROW_RETURN_NOT_OK(CheckSize(size));
    return CappedMemoryPool::Allocate(size, alignment, out);
  }

  arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment, uint8_t** ptr) override {
    ARROW_RETURN_NOT_OK(CheckSize(new_size));
    return CappedMemoryPool::Reallocate(old_size, new_size, alignment, ptr);
  }

 private:
  static arrow::Status CheckSize(int64_t size) {
    return size <= 1 << 30 ? arrow::Status::OK() : arrow::Status::OutOfMemory("a buffer is past the limit of 1 GiB");
  }
};

}  // namespace

arrow::MemoryPool* BoundedPool() {
  static auto* const pool = new Pool;
  return pool;
}

}  // namespace weft
