#pragma once

#include <algorithm>
#include <map>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/paged_attention.h"
#include "weft/nn/scope.h"

namespace weft {

// How far back a kind of layer sees. Each kind has pages of its own, so that it can let go of what it sees no more.
struct Reach {
  int64_t window = 0;  // 0 for none.
  int64_t chunk = 0;

  // The first position that the token at `position` sees.
  int64_t First(int64_t position) const {
    const int64_t in_window = window == 0 ? 0 : position + 1 - window;
    return std::max(in_window, chunk == 0 ? 0 : position / chunk * chunk);
  }

  // The most keys that a token sees in a sequence of that length.
  int64_t Span(int64_t length) const { return std::min(window == 0 ? length : window, chunk == 0 ? length : chunk); }

  auto operator<=>(const Reach&) const = default;
};

struct PageLayout {
  int64_t page_size = 1;
  int64_t longest = 1;             // The most tokens in a sequence.
  std::map<Reach, int64_t> pages;  // A kind that is not here gets one.

  int64_t columns() const { return (longest + page_size - 1) / page_size; }
};

struct PageFormat {
  DType dtype = kF32;  // Without a coding.
  PageCoding coding = PageCoding::kPlain;
  bool scale_each_head = false;
};

// The parameters that say where a row of tokens stand in their sequences and in the cache. A token that only fills the
// row has -1 for its position and its page.
class Paging {
 public:
  // Those of one kind of layer.
  struct Kind {
    Tensor table;            // int32 [sequences, columns]: each one's pages.
    Tensor pages;            // int32 [tokens, 1]: the one that each token joins.
    int64_t page_bytes = 0;  // Over all such layers.
  };

  Paging(PageLayout layout, PageFormat format, int64_t tokens, int64_t sequences);

  // Writes k and v, which may be empty, to the pages, which it declares as state. Returns what the two below read.
  // With `every`, only the last of each so many tokens has a key, and ranges count keys and not tokens.
  Tensors Store(const Scope& scope, Reach reach, const Tensor& k, const Tensor& v, int64_t every = 1);

  Tensors Attend(const Tensor& q, const Tensors& stored, const KeyRange& range, AttentionOptions options) const;
  Tensor Scores(const Tensor& q, const Tensors& stored, const KeyRange& range) const;

  // int32 [tokens, n]: where the token lies that is `distance`, a number or [n], before each. The page is -1 if there
  // is none.
  struct Place {
    Tensor page, offset;
  };
  Place PlaceBefore(Reach reach, const Operand& distance);

  // Declares a pool as state, whose pages of that type follow each other along axis 0. Returns the next pool.
  Tensor Update(const Scope& scope, Reach reach, Type page, const std::function<Tensor(const Tensor&)>& update);

  const PageLayout& layout() const { return layout_; }
  const std::map<Reach, Kind>& kinds() const { return kinds_; }  // Those that have attended so far.
  const std::vector<Reach>& pools() const { return pools_; }     // The kind of each, in the order of the states.

  // int32 [1, tokens]
  const Tensor& positions() const { return positions_; }
  const Tensor& previous() const { return previous_; }    // The token before, or -1.
  const Tensor& sequences() const { return sequences_; }  // A row of the tables.

 private:
  Kind& KindOf(Reach reach);
  Tensors Inputs(const Tensor& q, const Tensors& stored, const KeyRange& range) const;

  PageLayout layout_;
  PageFormat format_;
  int64_t rows_;
  Tensor positions_, previous_, sequences_;
  Tensor offsets_;  // In a page.
  std::map<Reach, Kind> kinds_;
  std::vector<Reach> pools_;
};

}  // namespace weft
