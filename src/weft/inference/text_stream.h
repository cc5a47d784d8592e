#pragma once

#include "weft/tokenizer/tokenizer.h"

namespace weft {

// The text of generated tokens, up to the first stop string.
class TextStream {
 public:
  TextStream(const Tokenizer& tokenizer, Place place, std::vector<std::string> stop_strings)
      : decoder_(tokenizer, place), stop_strings_(std::move(stop_strings)) {}

  // These return the text that can no longer be part of a character or of a stop string.
  std::string Push(int32_t id);
  std::string Finish();

  bool stopped() const { return stopped_; }

 private:
  StreamDecoder decoder_;
  std::vector<std::string> stop_strings_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace weft
