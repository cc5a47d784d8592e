#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "weft/base/files.h"

namespace weft {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// A text file as valid UTF-8, with LF line ends and no byte order mark. UTF-8, UTF-16 and UTF-32 are recognised, and
// `encoding` is iconv's name for the encoding of any other file. A file of more than `limit` bytes is refused.
std::string ReadText(const Path& path, int64_t limit, std::string_view encoding = {});

// Reads the same text a block at a time.
class TextReader {
 public:
  static constexpr int64_t kBlockBytes = 1 << 18;

  // Gives the next kBlockBytes of the file, or fewer at its end.
  using Source = std::function<std::string_view()>;
  // What becomes of an invalid character or a NUL: an Error, or a NUL in the text, by which a record can be left out.
  enum class Faults : uint8_t { kThrow, kMark };

  TextReader(Path path, Source source, std::string_view encoding, Faults faults = Faults::kThrow);

  // Appends the next block to `text`, in whole characters. False at the end of the file.
  bool Read(std::string& text);

  const std::string& encoding() const { return encoding_; }

 private:
  bool DecodeValid(std::string_view& bytes, std::string& decoded);
  std::string Decode();
  [[noreturn]] void FailAfter(std::string_view decoded, std::string_view fault) const;

  Path path_;
  Source source_;
  Faults faults_;
  std::string encoding_;
  std::shared_ptr<void> converter_;  // Null for UTF-8.
  std::string bytes_;                // Read, but not yet decoded.
  int64_t line_ = 1;
  bool at_start_ = true;
  bool at_end_ = false;
  bool after_return_ = false;
};

// What a file is, as in "a zip archive", if its first bytes show that it is not text.
std::optional<std::string_view> WhyNotText(std::string_view head, std::string_view encoding = {});

struct Utf8Scan {
  size_t valid;    // The length of the longest prefix that is whole, valid characters.
  size_t invalid;  // The length of the fault after it. 0 if the bytes end there, or within a character.
};
Utf8Scan ScanUtf8(std::string_view bytes);

constexpr bool IsUtf8Continuation(char byte) { return (byte & 0xc0) == 0x80; }

size_t CountCharacters(std::string_view text);
int64_t CountLineFeeds(std::string_view text);

}  // namespace weft
