#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "weft/base/text.h"
#include "weft/data/formats/byte_stream.h"

namespace weft {

constexpr std::string_view kBlanks = " \t\n\v\f\r\x1a";  // The last is DOS's end of file.

inline bool IsBlank(std::string_view text) { return text.find_first_not_of(kBlanks) == std::string_view::npos; }

// A window that moves over a text file, compressed or not.
class TextWindow {
 public:
  TextWindow(const Path& path, std::string_view encoding, TextReader::Faults faults = TextReader::Faults::kThrow);

  std::string_view window() const { return std::string_view(text_).substr(dropped_); }
  int64_t line() const { return line_; }  // Where the window starts.
  const Path& path() const { return bytes_.path(); }
  double share_read() const { return bytes_.share_read(); }

  // Takes in more of the file, about doubling the window, so that a parser may start a record again and stay linear.
  // False at the end. Fails if the window, which is then one record, is past the limit.
  bool Widen();
  void Drop(size_t bytes);
  // Drops any byte order mark, such as files that were joined keep.
  void DropMark();
  // The window's first line, widening it as needed. Empty at the end, too.
  std::string_view FirstLine();
  bool AtEnd() { return window().empty() && !Widen(); }

  // Throws if a part of the window has a fault that the reader marked.
  void RequireValid(std::string_view record) const;

 private:
  ByteStream bytes_;
  TextReader reader_;
  std::string text_;
  size_t dropped_ = 0;
  int64_t line_ = 1;
};

// Streams the lines that are not blank, each with its number.
void ReadLines(TextWindow& text, const std::function<void(std::string_view, int64_t)>& visit);

}  // namespace weft
