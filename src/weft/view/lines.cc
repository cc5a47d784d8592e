#include "weft/view/lines.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/text.h"

namespace weft::view {
namespace {

constexpr size_t kLongestLine = 16 << 20;

}  // namespace

void ForEachLine(const Path& path, const std::function<void(std::string_view, bool)>& visit) {
  const File file(path, File::Mode::kRead);
  const int64_t size = file.size();
  const int64_t at_once = IsUrl(path) ? 32 * TextReader::kBlockBytes : TextReader::kBlockBytes;
  std::string bytes;
  std::string_view unread;
  int64_t offset = 0;
  const auto next_block = [&] {
    if (unread.empty() && offset < size) {
      bytes.resize(std::min(at_once, size - offset));
      bytes.resize(file.ReadAt(offset, std::as_writable_bytes(std::span(bytes))));
      offset += std::ssize(bytes);
      unread = bytes;
    }
    const std::string_view block = unread.substr(0, TextReader::kBlockBytes);
    unread.remove_prefix(block.size());
    return block;
  };

  int64_t number = 1;
  const auto visit_line = [&](std::string_view line, bool ended) {
    try {
      visit(line, ended);
    } catch (const Error& error) {
      Fail("{}:{}: {}", path.string(), number, error.what());
    }
    ++number;
  };

  TextReader reader(path, next_block, {}, TextReader::Faults::kMark);
  std::string text;
  while (reader.Read(text)) {
    size_t start = 0;
    for (size_t end = 0; (end = text.find('\n', start)) != text.npos; start = end + 1) {
      visit_line(std::string_view(text).substr(start, end - start), true);
    }
    text.erase(0, start);
    Require(text.size() <= kLongestLine, "{}:{}: the line has more than 16 MiB, so this is no log or metrics file",
            path.string(), number);
  }
  if (!text.empty()) visit_line(text, false);
}

}  // namespace weft::view
