#include "weft/inference/page_mover.h"

#include <cstring>

namespace weft {

Type PageMover::TypeOf(int64_t length) const {
  Type type{whole_.dtype, whole_.shape};
  type.shape[0] = rows() * (End(length) - First(length));
  return type;
}

Buffer PageMover::NumberOf(const PlacedModel& model, const PageTables& tables, int64_t column) const {
  return model.backend().Share(Array::Ints({}, {&tables.at(reach_).at(column), 1}));
}

Array PageMover::Read(const PlacedModel& model, const PageTables& tables, int64_t length) {
  if (!read_) read_ = model.backend().Compile(model.TracePage(whole_, pages_).read, {.name = "read_page"});
  const Array pages(whole_.dtype, TypeOf(length).shape);
  const Buffer result = model.backend().Zeros(TypeOf(1));
  for (int64_t column = First(length); column < End(length); ++column) {
    read_->Run(std::array{NumberOf(model, tables, column), pool_}, {&result, 1});
    const Array page = result->Read();
    std::memcpy(pages.data() + (column - First(length)) * page.bytes(), page.data(), page.bytes());
  }
  return pages;
}

void PageMover::Write(const PlacedModel& model, const PageTables& tables, int64_t length, int64_t shared,
                      const Array& pages) {
  if (!write_) {
    write_ =
        model.backend().Compile(model.TracePage(whole_, pages_).write, {.donations = {{0, 2}}, .name = "write_page"});
  }
  for (int64_t column = std::max(First(length), shared / page_size_); column < End(length); ++column) {
    const int64_t row = (column - First(length)) * rows();
    const Buffer page = model.backend().Share(pages.Rows(row, row + rows()));
    write_->Run(std::array{NumberOf(model, tables, column), page, pool_}, {&pool_, 1});
  }
}

}  // namespace weft
