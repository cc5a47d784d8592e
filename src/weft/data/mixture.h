#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/files.h"

namespace weft {

// One part of a mixture, as the user names it.
struct Ingredient {
  std::string name;
  std::vector<std::string> patterns;
  double weight = 1;
};

// From the items of `key`: all PATTERN,WEIGHT;PATTERN,WEIGHT, or all patterns, which then make one part. Here and in a
// file, parts of weight 0 are left out.
std::vector<Ingredient> ParseMixture(std::string_view key, const std::vector<std::string>& items);

// From MaxText's file: {"NAME": {"path": PATTERN, "weight": WEIGHT}, ...}.
std::vector<Ingredient> ReadMixture(const Path& file);

// Deals the places of one endless list out to sources, as evenly as their weights allow. It has no state.
class Mixture {
 public:
  explicit Mixture(std::span<const double> weights);

  struct Turn {
    size_t source;
    int64_t number;  // How many turns that source has had before.
  };
  Turn At(int64_t place) const;

  // How many of the first `places` each source has.
  std::vector<int64_t> Counts(int64_t places) const;

  // The most places in which no source has more than its limit.
  int64_t PlacesWithin(std::span<const int64_t> limits) const;

  // Equal for weights that deal alike.
  std::string Fingerprint() const;

 private:
  // Of `places` that the sources before this one have left, how many it leaves to those after it.
  int64_t PassedOn(size_t source, int64_t places) const;

  std::vector<int64_t> from_;  // The sum of the whole-numbered weights from each source on, and then 0.
};

}  // namespace weft
