#pragma once

#include "weft/inference/page_cache.h"
#include "weft/inference/placed_model.h"

namespace weft {

// Copies a prompt's pages between one pool and the host. There they are whole, so they fit any mesh.
class PageMover {
 public:
  PageMover(const PageLayout& layout, Reach reach, Type whole, Buffer pool)
      : page_size_(layout.page_size),
        pages_(layout.pages.at(reach)),
        reach_(reach),
        whole_(std::move(whole)),
        pool_(std::move(pool)) {}

  // Of the pages that the last of so many tokens sees, one after another. Constant.
  Type TypeOf(int64_t length) const;

  Array Read(const PlacedModel& model, const PageTables& tables, int64_t length);

  // Leaves the pages of the first `shared` tokens alone.
  void Write(const PlacedModel& model, const PageTables& tables, int64_t length, int64_t shared, const Array& pages);

 private:
  int64_t First(int64_t length) const { return reach_.First(length - 1) / page_size_; }
  int64_t End(int64_t length) const { return (length - 1) / page_size_ + 1; }
  int64_t rows() const { return whole_.shape[0] / pages_; }
  Buffer NumberOf(const PlacedModel& model, const PageTables& tables, int64_t column) const;

  int64_t page_size_, pages_;
  Reach reach_;
  Type whole_;
  Buffer pool_;
  std::unique_ptr<Executable> read_, write_;
};

}  // namespace weft
