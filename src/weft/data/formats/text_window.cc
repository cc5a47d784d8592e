#include "weft/data/formats/text_window.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/memory.h"
#include "weft/base/record_sink.h"

namespace weft {

TextWindow::TextWindow(const Path& path, std::string_view encoding, TextReader::Faults faults)
    : bytes_(path), reader_(path, [this] { return bytes_.Take(TextReader::kBlockBytes); }, encoding, faults) {}

bool TextWindow::Widen() {
  text_.erase(0, std::exchange(dropped_, 0));
  const int64_t before = std::ssize(text_);
  if (before > kMostRecordBytes) {
    Fail("{}:{}: the record is longer than the limit of {}. Split it, or give so long a document a text file",
         path().string(), line_, DescribeBytes(kMostRecordBytes));
  }
  while (std::ssize(text_) <= std::min(2 * before, kMostRecordBytes) && reader_.Read(text_)) continue;
  return std::ssize(text_) > before;
}

void TextWindow::Drop(size_t bytes) {
  const std::string_view dropped = window().substr(0, bytes);
  line_ += CountLineFeeds(dropped);
  dropped_ += dropped.size();
}

void TextWindow::DropMark() {
  while (!AtEnd() && window().starts_with(kByteOrderMark)) Drop(kByteOrderMark.size());
}

std::string_view TextWindow::FirstLine() {
  size_t end = window().find('\n');
  while (end == std::string_view::npos && Widen()) end = window().find('\n');
  return window().substr(0, end);
}

void TextWindow::RequireValid(std::string_view record) const {
  Require(record.find('\0') == std::string_view::npos,
          "invalid {}, or a NUL byte. Save the file as UTF-8, or name its encoding, as in text_encoding=cp1252",
          reader_.encoding());
}

void ReadLines(TextWindow& text, const std::function<void(std::string_view, int64_t)>& visit) {
  while (!text.AtEnd()) {
    text.DropMark();
    const std::string_view line = text.FirstLine();
    if (!IsBlank(line)) visit(line, text.line());
    text.Drop(line.size() + 1);
  }
}

}  // namespace weft
