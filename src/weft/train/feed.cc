#include "weft/train/feed.h"

#include <algorithm>
#include <set>

#include "weft/train/objective.h"

namespace weft {

Sharding RowSharding(const Config& config, const Strategy& strategy, const Type& column) {
  MeshAxes axes = strategy.Demand({kI32, {strategy.mesh.devices(), 1}, column.axes}, "a batch").dims[0].axes;
  std::erase_if(axes, [&](const std::string& axis) { return axis != kDilocoAxis && !Has(config.data_sharding, axis); });
  while (column.shape[0] % strategy.mesh.Size(axes) != 0) axes.pop_back();
  Sharding sharding = Sharding::Replicated(column.rank());
  sharding.dims[0].axes = axes;
  return sharding;
}

Feed::Feed(Backend& backend, const Mesh& mesh, const MeshAxes& rows, const Tensors& whole) {
  const int64_t total_rows = whole[0].size(0);
  const Group group = mesh.GroupOf(rows);
  const int64_t each = total_rows / group.size();
  std::set<int64_t> needed;
  for (const int device : backend.devices().local) {
    for (int64_t row = 0; row < each; ++row) needed.insert(group.IndexOf(device) * each + row);
  }
  batch_ = MakeBatch({needed.begin(), needed.end()}, total_rows, whole[0].size(1));
  const auto with_rows = [](Shape shape, int64_t count) {
    shape[0] = count;
    return shape;
  };
  for (const Tensor& extra : std::span(whole).subspan(ArraysOf(batch_).size())) {
    batch_.extras.emplace_back(extra.dtype(), with_rows(extra.shape(), std::ssize(needed)));
  }
  for (const Array& column : ArraysOf(batch_)) {
    buffers_.push_back(backend.Zeros({column.dtype(), with_rows(column.shape(), each)}));
    std::vector<Array>& parts = parts_.emplace_back();
    for (const int device : backend.devices().local) {
      const auto first = std::ranges::lower_bound(batch_.rows, group.IndexOf(device) * each) - batch_.rows.begin();
      parts.push_back(column.Rows(first, first + each));
    }
  }
}

void Feed::Fetch() const {
  for (size_t column = parts_.size() - batch_.extras.size(); column < parts_.size(); ++column) {
    for (int local = 0; local < std::ssize(parts_[column]); ++local) {
      const Array& part = parts_[column][local];
      std::copy_n(buffers_[column]->Read(local).data(), part.bytes(), part.data());
    }
  }
}

void Feed::Send() const {
  for (size_t column = 0; column < parts_.size(); ++column) {
    for (int local = 0; local < std::ssize(parts_[column]); ++local) {
      buffers_[column]->Write(local, parts_[column][local]);
    }
  }
}

}  // namespace weft
