#include "weft/pretrained/weight_map.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/models/family.h"
#include "weft/models/model.h"

namespace weft {
namespace {

using Band = HubTensor::Band;

// Where a module's weights are.
struct Place {
  std::string path;
  int64_t index = 0;  // In their stack.
};

// The inverse of how a family stacks its layers.
Place PlaceOf(const Config& c, int64_t layer, std::string_view module) {
  const Family& family = FamilyOf(c);
  const int64_t member = layer % family.cycle;
  const int64_t index = layer / family.cycle;
  std::string path = "decoder/layers/";
  if (family.cycle > 1 && family.endings.empty()) {
    const bool whole_cycle = index < c.num_decoder_layers / family.cycle;
    path = fmt::format("decoder/layers{}/layers_{}/", whole_cycle ? "" : "_remainder", member);
  }
  const std::string_view ending = family.endings.empty() ? "" : family.endings[member];
  const size_t slash = std::min(module.find('/'), module.size());
  return {fmt::format("{}{}{}{}", path, module.substr(0, slash), ending, module.substr(slash)), index};
}

// A quotient that is 1 on paper must not make export round.
double Snapped(double gain) { return std::abs(gain - 1) < 1e-12 ? 1 : gain; }

class Mapper {
 public:
  Mapper(const Config& ours, const Config& theirs)
      : config_(ours), ours_(FamilyOf(ours).parts(ours)), theirs_(FamilyOf(theirs).parts(theirs)) {
    for (const Weight& weight : ModelWeights(ours)) types_[weight.name] = weight.parameter.type();
    table_gain_ = ours_.embedding_gain / theirs_.embedding_gain;
    last_norm_gain_ = ours.logits_via_embedding ? Snapped(LogitScale(ours) / LogitScale(theirs) / table_gain_) : 1;
    interleaved_ = RotaryOf(ours).interleaved != RotaryOf(theirs).interleaved;
  }

  WeightMap Map() {
    const HubFormat& hub = FamilyOf(config_).hub;
    for (const auto& [ours, theirs] : hub.outer_modules) {
      AddModule(std::string(ours), 0, fmt::format("{}.{}", hub.root, theirs), false);
    }
    for (int64_t layer = 0; layer < CountLayers(config_); ++layer) {
      for (const auto& [ours, theirs] : hub.layer_modules) {
        const Place place = PlaceOf(config_, layer, ours);
        AddModule(place.path, place.index, fmt::format("{}.{}.{}.{}", hub.root, hub.layers, layer, theirs),
                  hub.outputs_first);
      }
    }
    AddModule("decoder/logits_dense", 0, "lm_head", true);
    for (const auto& [name, type] : types_) {
      Require(covered_[name] == type.count(), "transformers' {} has no tensor for {}", hub.architecture, name);
    }
    return std::move(map_);
  }

 private:
  // A projection that may be part of a fused one.
  struct Share {
    std::string_view fused;
    int64_t first = 0, columns = 0, all = 0;
  };

  Share ShareOf(std::string_view module) const {
    const int64_t q = config_.num_query_heads * config_.head_dim;
    const int64_t kv = config_.num_kv_heads * config_.head_dim;
    const int64_t mlp = config_.mlp_dim;
    if (module == "query") return {"qkv_proj", 0, q, q + 2 * kv};
    if (module == "key") return {"qkv_proj", q, kv, q + 2 * kv};
    if (module == "value") return {"qkv_proj", q + kv, kv, q + 2 * kv};
    if (module == "wi_0") return {"wi", 0, mlp, 2 * mlp};
    if (module == "wi_1") return {"wi", mlp, mlp, 2 * mlp};
    return {};
  }

  void AddModule(const std::string& path, int64_t index, const std::string& theirs, bool outputs_first) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    const std::string module = path.substr(folder.size());
    const Share share = ShareOf(module);
    for (const std::string_view leaf : {"embedding", "kernel", "scale", "bias"}) {
      Band band = Conversion(module, leaf);
      band.weight = fmt::format("{}/{}", path, leaf);
      const bool fused = !share.fused.empty() && !types_.contains(band.weight);
      if (fused) band.weight = fmt::format("{}{}/{}", folder, share.fused, leaf);
      if (!types_.contains(band.weight)) continue;

      const Type& type = types_[band.weight];
      const bool stacked = type.axis(0) == kLayersAxis;
      const int64_t count = type.count() / (stacked ? type.shape[0] : 1);
      band.columns = share.fused.empty() ? type.shape.back() : share.columns;
      band.stride = fused ? share.all : band.columns;
      band.start = (stacked ? index * count : 0) + (fused ? share.first : 0);

      HubTensor& tensor = map_[theirs + (leaf == "bias" ? ".bias" : ".weight")];
      tensor.rows = count / band.stride;
      tensor.vector = leaf == "scale" || leaf == "bias";
      tensor.transposed = leaf == "kernel" && outputs_first;
      band.first_column = std::exchange(tensor.columns, tensor.columns + band.columns);
      covered_[band.weight] += tensor.rows * band.columns;
      tensor.bands.push_back(band);
    }
  }

  // Each constant moves between the weights and the graph, as the two forms' parts say.
  Band Conversion(std::string_view module, std::string_view leaf) const {
    Band band;
    if (module == "token_embedder") band.gain = table_gain_;
    if (module == "decoder_norm") band.gain = last_norm_gain_;
    if (module == "query") band.gain = ours_.attention.scale / theirs_.attention.scale;
    if (leaf == "scale") band.shift = band.gain * ours_.norm.offset - theirs_.norm.offset;
    if (interleaved_ && (module.starts_with("query") || module.starts_with("key"))) {
      band.interleaved_head = config_.head_dim;
    }
    return band;
  }

  const Config& config_;
  Parts ours_, theirs_;
  double table_gain_, last_norm_gain_;
  bool interleaved_;
  std::map<std::string, Type> types_;
  std::map<std::string, int64_t> covered_;
  WeightMap map_;
};

// Rows, or columns, that both a piece of ours and a band of theirs have.
struct Lines {
  std::vector<int64_t> ours, theirs;  // The number of each in the piece, and in their tensor.
  int64_t held = 1;                   // By the piece.
  int64_t first = 0, extent = 0;      // The range that `theirs` spans.
};

// The piece's axes from `begin` to `end`, flattened. `place` maps a line of the whole weight to theirs, or to -1.
template <class Where>
Lines LinesOf(const Piece& piece, const Shape& whole, size_t begin, size_t end, const Where& place) {
  std::vector<int64_t> in_whole{0};
  for (size_t axis = begin; axis < end; ++axis) {
    for (const int64_t outer : std::exchange(in_whole, {})) {
      const int64_t first = outer * whole[axis] + piece.offset[axis];
      for (int64_t i = 0; i < piece.array.shape()[axis]; ++i) in_whole.push_back(first + i);
    }
  }
  Lines lines{.held = std::ssize(in_whole)};
  for (int64_t i = 0; i < lines.held; ++i) {
    const int64_t theirs = place(in_whole[i]);
    if (theirs < 0) continue;
    lines.ours.push_back(i);
    lines.theirs.push_back(theirs);
  }
  if (lines.theirs.empty()) return lines;
  lines.first = std::ranges::min(lines.theirs);
  lines.extent = std::ranges::max(lines.theirs) + 1 - lines.first;
  return lines;
}

struct Overlap {
  Lines rows, columns;
};

Overlap OverlapOf(const HubTensor& tensor, const Band& band, const Piece& piece, const Shape& whole) {
  size_t split = whole.size();  // A row of the band spans the axes from here on.
  for (int64_t length = 1; length < band.stride;) length *= whole[--split];
  const auto row_of = [&](int64_t line) {
    const int64_t row = line - band.start / band.stride;
    return row < tensor.rows ? row : -1;
  };
  const auto column_of = [&](int64_t line) -> int64_t {
    const int64_t column = line - band.start % band.stride;
    if (column < 0 || column >= band.columns) return -1;
    const int64_t head = band.interleaved_head;
    return band.first_column + (head == 0 ? column : column / head * head + column % 2 * head / 2 + column % head / 2);
  };
  return {LinesOf(piece, whole, 0, split, row_of), LinesOf(piece, whole, split, whole.size(), column_of)};
}

// Calls visit(index in our piece, their row, their column) for each element, by tiles, since one of the two may go
// against its grain.
template <class Visit>
void ForEachElement(const Overlap& overlap, ThreadPool& pool, const Visit& visit) {
  constexpr int64_t kTile = 32;
  const Lines& rows = overlap.rows;
  const Lines& columns = overlap.columns;
  pool.ForRanges(std::ssize(columns.ours), kTile, [&](int64_t begin, int64_t end, int) {
    for (int64_t top = 0; top < std::ssize(rows.ours); top += kTile) {
      for (int64_t c = begin; c < end; ++c) {
        for (int64_t r = top; r < std::min(top + kTile, std::ssize(rows.ours)); ++r) {
          visit(rows.ours[r] * columns.held + columns.ours[c], rows.theirs[r], columns.theirs[c]);
        }
      }
    }
  });
}

// A row and a column, in the order of the tensor's axes.
Shape AsStored(const HubTensor& tensor, int64_t row, int64_t column) {
  if (tensor.vector) return {column};
  return tensor.transposed ? Shape{column, row} : Shape{row, column};
}

}  // namespace

Shape HubTensor::shape() const { return AsStored(*this, rows, columns); }

bool HubTensor::Computed() const {
  return std::ranges::any_of(bands, [](const Band& band) { return band.gain != 1 || band.shift != 0; });
}

void HubTensor::Import(const ReadBox& read, const NamedPieces& into, ThreadPool& pool) const {
  for (const Band& band : bands) {
    const Pieces& weight = into.at(band.weight);
    for (const Piece& piece : weight.local) {
      const Overlap overlap = OverlapOf(*this, band, piece, weight.shape);
      const int64_t top = overlap.rows.first;
      const int64_t left = overlap.columns.first;
      const int64_t height = overlap.rows.extent;
      const int64_t width = overlap.columns.extent;
      if (height == 0 || width == 0) continue;
      const Array box = read(AsStored(*this, top, left), AsStored(*this, height, width));
      const auto copy = [&](const auto& element) {
        ForEachElement(overlap, pool, [=, transposed = transposed](int64_t i, int64_t row, int64_t column) {
          element(i, transposed ? (column - left) * height + row - top : (row - top) * width + column - left);
        });
      };
      const auto copy_bits = [&]<class Bits>(Bits) {
        copy([to = reinterpret_cast<Bits*>(piece.array.data()), from = reinterpret_cast<const Bits*>(box.data())](
                 int64_t i, int64_t j) { to[i] = from[j]; });
      };
      if (box.dtype() != piece.array.dtype() || band.shift != 0 || band.gain != 1) {
        copy([&](int64_t i, int64_t j) { piece.array.Set(i, (box.At(j) - band.shift) / band.gain); });
      } else {
        SizeOf(box.dtype()) == 2 ? copy_bits(uint16_t()) : copy_bits(uint32_t());
      }
    }
  }
}

Array HubTensor::Export(const NamedArrays& ours, DType dtype, ThreadPool& pool) const {
  Array theirs(dtype, shape());
  for (const Band& band : bands) {
    const Array& weight = ours.at(band.weight);
    const double shift = band.shift == 0 ? -0.0 : band.shift;  // Adding +0 would change the bits of -0.
    const Overlap overlap = OverlapOf(*this, band, Whole(weight).local[0], weight.shape());
    ForEachElement(overlap, pool, [&](int64_t i, int64_t row, int64_t column) {
      theirs.Set(transposed ? column * rows + row : row * columns + column, weight.At(i) * band.gain + shift);
    });
  }
  return theirs;
}

WeightMap MapWeights(const Config& ours, const Config& theirs) { return Mapper(ours, theirs).Map(); }

}  // namespace weft
