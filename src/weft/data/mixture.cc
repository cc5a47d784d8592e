#include "weft/data/mixture.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"
#include "weft/base/text.h"

namespace weft {
namespace {

constexpr double kWholeWeight = 720720e6;  // Decimals and small fractions of it are whole numbers.

std::string Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(" \t\n") + 1));
}

std::optional<double> Number(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return !text.empty() && *end == '\0' ? std::optional(number) : std::nullopt;
}

std::optional<Ingredient> Weighted(std::string_view text) {
  const size_t comma = text.rfind(',');
  if (comma == text.npos) return std::nullopt;
  const std::string pattern = Trimmed(text.substr(0, comma));
  const std::optional<double> weight = Number(Trimmed(text.substr(comma + 1)));
  if (!weight || pattern.empty()) return std::nullopt;
  return Ingredient{pattern, {pattern}, *weight};
}

std::vector<Ingredient> Checked(std::string_view where, std::vector<Ingredient> parts) {
  for (const Ingredient& part : parts) {
    Require<UsageError>(part.weight >= 0 && part.weight < 1e100, "{} gives {:?} the weight {}. Weights are 0 or more",
                        where, part.name, part.weight);
  }
  std::erase_if(parts, [](const Ingredient& part) { return part.weight == 0; });
  Require<UsageError>(!parts.empty(), "{} gives no data a weight above 0", where);
  return parts;
}

}  // namespace

std::vector<Ingredient> ParseMixture(std::string_view key, const std::vector<std::string>& items) {
  std::vector<Ingredient> parts;
  std::vector<std::string> plain;
  for (const std::string& item : items) {
    if ((item.find(';') == item.npos && !Weighted(item)) || Inspect(item).exists()) {
      plain.push_back(item);
      continue;
    }
    for (const auto letters : std::views::split(item, ';')) {
      const std::string text = Trimmed({letters.begin(), letters.end()});
      if (text.empty()) continue;
      std::optional<Ingredient> part = Weighted(text);
      if (!part) Fail<UsageError>("{} has {:?} without a weight. Write PATTERN,WEIGHT;PATTERN,WEIGHT", key, text);
      parts.push_back(std::move(*part));
    }
  }
  if (plain.empty()) return Checked(key, std::move(parts));
  Require<UsageError>(parts.empty(), "{} has {:?} without a weight, beside others with one. Add it as PATTERN,WEIGHT",
                      key, plain[0]);
  return {{plain[0] + (plain.size() > 1 ? " and the rest" : ""), plain}};
}

std::vector<Ingredient> ReadMixture(const Path& file) try {
  const std::string text = ReadText(file, 16 << 20);
  RequireShallow(text, 16, file.string());
  const auto mixture = nlohmann::ordered_json::parse(text);
  std::vector<Ingredient> parts;
  for (const auto& [name, part] : mixture.get_ref<const nlohmann::ordered_json::object_t&>()) {
    const auto& weight = part.at("weight");
    parts.push_back({name,
                     {part.at("path").get<std::string>()},
                     weight.is_string() ? Number(weight.get<std::string>()).value_or(NAN) : weight.get<double>()});
  }
  return Checked(file.string(), std::move(parts));
} catch (const nlohmann::json::exception& fault) {
  Fail(R"({} is no mixture: {}. Write it as {{"NAME": {{"path": "PATTERN", "weight": 0.5}}, ...}})", file.string(),
       fault.what());
}

Mixture::Mixture(std::span<const double> weights) : from_(weights.size() + 1) {
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (size_t i = weights.size(); i-- > 0;) {
    from_[i] = from_[i + 1] + std::max<int64_t>(std::llround(weights[i] / sum * kWholeWeight), 1);
  }
}

int64_t Mixture::PassedOn(size_t source, int64_t places) const {
  __extension__ using Wide = __int128;
  return static_cast<int64_t>(Wide{places} * from_[source + 1] / from_[source]);
}

// A place is a source's if one more place passes no more on.
Mixture::Turn Mixture::At(int64_t place) const {
  for (size_t source = 0;; ++source) {
    const int64_t passed = PassedOn(source, place);
    if (PassedOn(source, place + 1) == passed) return {source, place - passed};
    place = passed;
  }
}

std::vector<int64_t> Mixture::Counts(int64_t places) const {
  std::vector<int64_t> counts(from_.size() - 1);
  for (size_t source = 0; source < counts.size(); ++source) {
    counts[source] = places - PassedOn(source, places);
    places -= counts[source];
  }
  return counts;
}

int64_t Mixture::PlacesWithin(std::span<const int64_t> limits) const {
  int64_t places = 0;
  for (int64_t step = int64_t{1} << 61; step > 0; step /= 2) {
    if (std::ranges::equal(Counts(places + step), limits, std::less_equal())) places += step;
  }
  return places;
}

std::string Mixture::Fingerprint() const { return fmt::format("{}", fmt::join(from_, " ")); }

}  // namespace weft
