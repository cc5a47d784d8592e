#pragma once

#include <nlohmann/json.hpp>

#include "support/files.h"
#include "weft/media/image.h"
#include "weft/media/marks.h"
#include "weft/media/placeholders.h"

namespace weft {

using Json = nlohmann::json;
using enum MediumKind;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

inline Path Sample(const Path& name) { return Fixture("media/files") / name; }
inline std::string SampleBytes(const Path& name) { return ReadFile(Sample(name), 1 << 20); }
inline Json Recorded(const Path& name) { return Json::parse(ReadFile(Fixture("media") / name, 1 << 20)); }

inline const Tokenizer& MediaTokenizer() {
  static const Tokenizer tokenizer = Tokenizer::Load(Fixture("media/tokenizer"));
  return tokenizer;
}

inline Config ConfigWith(const Json& keys) {
  Config config;
  for (const auto& [key, value] : keys.items()) config.Choose(key, value.dump());
  return config;
}

// The small model of a recorded prompt.
inline Config SmallModel(const std::string& name) {
  for (const Json& prompt : Recorded("prompts.json")) {
    if (prompt["name"] == name) return ConfigWith(prompt["keys"]);
  }
  Fail("no prompt is named {}", name);
}

// These two are as in the oracle.
inline Image Pattern(ImageSize size, int64_t time = 0) {
  Image image(size);
  for (int64_t i = 0; i < std::ssize(image.pixels); ++i) {
    const int64_t row = i / 3 / size.width, column = i / 3 % size.width, channel = i % 3;
    image.pixels[i] = (row * row * 3 + column * (7 + 4 * channel) + row * column + 90 * channel + 31 * time) % 256;
  }
  return image;
}

template <class Values>
double Digest(const Values& values) {
  double sum = 0;
  for (size_t i = 0; i < values.size(); ++i) sum += static_cast<double>(values[i]) * static_cast<double>(1 + i % 251);
  return sum;
}

inline double DigestOf(const Medium& medium, Sense sense = Sense::kVision) {
  return Digest(medium.of(sense).values.floats());
}

}  // namespace weft
