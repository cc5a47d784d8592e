#include "fuzz/fuzz.h"
#include "weft/base/text.h"

namespace weft {

std::vector<std::string> Seeds() {
  using std::string_literals::operator""s;
  return {"\xef\xbb\xbfnaïve 日本 🙂\r\nline\r"s, "\xff\xfeh\0i\0\x3d\xd8\x42\xde\r\0\n\0"s, "\0\0\xfe\xff\0\0\0h"s};
}

void Fuzz(std::string_view input) {
  const Path file = AsFile("text.txt", input);
  WhyNotText(input);
  const std::string text = ReadText(file, 1 << 20, input.size() % 4 == 1 ? "SHIFT_JIS" : "");
  Check(ScanUtf8(text).valid == text.size(), "text is valid UTF-8");
}

}  // namespace weft
