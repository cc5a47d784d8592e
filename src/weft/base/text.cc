#include "weft/base/text.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <utility>

#include "weft/base/error.h"
#include "weft/base/memory.h"

namespace weft {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kUtf8 = "UTF-8";
constexpr size_t kHeadBytes = 8192;

struct Signature {
  std::string_view bytes;
  std::string_view meaning;
};

constexpr Signature kMarks[] = {{kByteOrderMark, kUtf8},
                                {"\xff\xfe\0\0"sv, "UTF-32LE"},
                                {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                {"\xff\xfe", "UTF-16LE"},
                                {"\xfe\xff", "UTF-16BE"}};

constexpr Signature kFormats[] = {{"\x1f\x8b", "compressed with gzip"},
                                  {"\x28\xb5\x2f\xfd", "compressed with zstd"},
                                  {"\xfd\x37zXZ", "compressed with xz"},
                                  {"BZh91AY", "compressed with bzip2"},
                                  {"PK\x03\x04", "a zip archive"},
                                  {"PAR1\x15", "a Parquet file"},
                                  {"%PDF-", "a PDF file"},
                                  {"version https://git-lfs", "a Git LFS pointer"}};

std::optional<std::string_view> Match(std::span<const Signature> signatures, std::string_view head) {
  for (const auto& [bytes, meaning] : signatures) {
    if (head.starts_with(bytes)) return meaning;
  }
  return std::nullopt;
}

// Unmarked UTF-16 shows by its ASCII characters, whose high bytes are zero. Control characters rule it out, or a file
// of 16-bit numbers would pass.
bool IsUtf16(std::string_view head, size_t high_byte) {
  size_t ascii = 0;
  size_t swapped = 0;
  for (size_t i = 0; i + 1 < head.size(); i += 2) {
    const auto high = static_cast<uint8_t>(head[i + high_byte]);
    const auto low = static_cast<uint8_t>(head[i + 1 - high_byte]);
    if (high == 0 && low < ' ' && std::isspace(low) == 0) return false;
    ascii += high == 0;
    swapped += low == 0;
  }
  return ascii > 4 * swapped && ascii * 20 >= head.size();
}

// The encoding that the file's first bytes prove, if they prove one.
std::optional<std::string_view> DetectUnicode(std::string_view head) {
  if (const auto marked = Match(kMarks, head)) return marked;
  if (IsUtf16(head.substr(0, kHeadBytes), 1)) return "UTF-16LE";
  if (IsUtf16(head.substr(0, kHeadBytes), 0)) return "UTF-16BE";
  const auto [valid, invalid] = ScanUtf8(head);
  if (invalid == 0 && std::ranges::any_of(head.substr(0, valid), IsUtf8Continuation)) return kUtf8;
  return std::nullopt;
}

// Upper case without separators, so that Python's spellings ("latin-1", "utf_8") work too.
std::string Squeeze(std::string_view name) {
  std::string squeezed;
  for (const unsigned char letter : name) {
    if (letter != '-' && letter != '_') squeezed += static_cast<char>(std::toupper(letter));
  }
  return squeezed;
}

size_t UnitBytes(std::string_view encoding) {
  const std::string name = Squeeze(encoding);
  return name.starts_with("UTF32") ? 4 : name.starts_with("UTF16") ? 2 : 1;
}

std::shared_ptr<void> OpenConverter(std::string name) {
  if (Squeeze(name).starts_with("UTF8")) return nullptr;
  std::string dashed = name;
  std::ranges::replace(dashed, '_', '-');
  // Given "//IGNORE", iconv would drop text in silence.
  for (const std::string& spelling : {name, dashed, Squeeze(name)}) {
    if (spelling.empty() || spelling.find('/') != std::string::npos) continue;
    const iconv_t converter = iconv_open(std::string(kUtf8).c_str(), spelling.c_str());
    if (std::bit_cast<intptr_t>(converter) != -1) return {converter, iconv_close};
  }
  Fail<UsageError>("text_encoding={} is not a known encoding. Try cp1252, latin1 or shift_jis; `iconv -l` lists all",
                   name);
}

// Appends `block` with LF for each CRLF or lone CR. `after_return` says that the block before ended in CR.
void AppendWithLineFeeds(std::string_view block, bool after_return, std::string& text) {
  while (true) {
    if (after_return && block.starts_with('\n')) block.remove_prefix(1);
    const size_t end = block.find('\r');
    text += block.substr(0, end);
    if (end == std::string_view::npos) return;
    text += '\n';
    block.remove_prefix(end + 1);
    after_return = true;
  }
}

}  // namespace

Utf8Scan ScanUtf8(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    if (uint64_t eight = 0; at + 8 <= bytes.size()) {
      std::memcpy(&eight, &bytes[at], 8);
      if ((eight & 0x8080808080808080) == 0) {
        at += 8;
        continue;
      }
    }
    const auto lead = static_cast<uint8_t>(bytes[at]);
    if (lead >= 0x80 && (lead < 0xc2 || lead > 0xf4)) return {at, 1};
    const size_t length = lead < 0x80 ? 1 : std::countl_one(lead);
    // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
    const uint8_t least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    const uint8_t most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; ++i) {
      if (at + i == bytes.size()) return {at, 0};
      const auto byte = static_cast<uint8_t>(bytes[at + i]);
      if (!IsUtf8Continuation(bytes[at + i]) || (i == 1 && (byte < least || byte > most))) return {at, i};
    }
    at += length;
  }
  return {at, 0};
}

TextReader::TextReader(Path path, Source source, std::string_view encoding, Faults faults)
    : path_(std::move(path)),
      source_(std::move(source)),
      faults_(faults),
      encoding_(encoding.empty() ? kUtf8 : encoding),
      converter_(OpenConverter(encoding_)),
      bytes_(source_()) {
  if (const auto kind = faults == Faults::kMark ? Match(kFormats, bytes_) : WhyNotText(bytes_, encoding)) {
    Fail("{} is not text: it is {}. Unpack or convert it first", path_.string(), *kind);
  }
  // What a file proves outranks the name, or one legacy file among UTF-8 ones would have the rest garbled.
  if (const auto detected = DetectUnicode(bytes_)) {
    encoding_ = *detected;
    converter_ = OpenConverter(encoding_);
  }
}

// Moves the whole characters at the front of `bytes` to `decoded`. False if a fault follows them.
bool TextReader::DecodeValid(std::string_view& bytes, std::string& decoded) {
  if (!converter_) {
    const auto [valid, invalid] = ScanUtf8(bytes);
    decoded += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    return invalid == 0;
  }
  std::array<char, 1 << 12> buffer;
  int fault = E2BIG;
  while (fault == E2BIG) {
    auto* in = const_cast<char*>(bytes.data());
    size_t left = bytes.size();
    char* out = buffer.data();
    size_t room = buffer.size();
    fault = iconv(converter_.get(), &in, &left, &out, &room) == SIZE_MAX ? errno : 0;
    if (at_end_) iconv(converter_.get(), nullptr, nullptr, &out, &room);  // Some hold back a letter.
    decoded.append(buffer.data(), out);
    bytes.remove_prefix(bytes.size() - left);
  }
  return fault != EILSEQ;
}

// Takes the whole characters out of `bytes_`.
std::string TextReader::Decode() {
  std::string decoded;
  std::string_view bytes = bytes_;
  bool valid = DecodeValid(bytes, decoded);
  if (faults_ == Faults::kMark) {
    for (; !bytes.empty() && (!valid || at_end_); valid = DecodeValid(bytes, decoded)) {
      decoded += '\0';
      bytes.remove_prefix(std::min(UnitBytes(encoding_), bytes.size()));
    }
  } else if (const size_t zero = decoded.find('\0'); zero != std::string::npos) {
    FailAfter(decoded.substr(0, zero), "a NUL byte, so the file is binary or damaged. Repair it, or leave it out");
  } else if (!valid) {
    FailAfter(decoded, fmt::format("invalid {} (byte 0x{:02x}). Save the file as UTF-8; for data, you can instead name "
                                   "its encoding, as in text_encoding=cp1252",
                                   encoding_, static_cast<uint8_t>(bytes[0])));
  } else if (at_end_ && !bytes.empty()) {
    FailAfter({}, fmt::format("invalid {}: the file ends within a character. It is cut short, or in another encoding, "
                              "which for data you can name, as in text_encoding=cp1252",
                              encoding_));
  }
  bytes_.erase(0, bytes_.size() - bytes.size());
  return decoded;
}

bool TextReader::Read(std::string& text) {
  if (at_end_) return false;
  if (!at_start_) {
    const std::string_view next = source_();
    at_end_ = next.empty();
    bytes_ += next;
  }
  const std::string decoded = Decode();
  if (at_end_ && decoded.empty()) return false;
  std::string_view block = decoded;
  while (at_start_ && block.starts_with(kByteOrderMark)) block.remove_prefix(kByteOrderMark.size());
  at_start_ = false;
  const size_t start = text.size();
  AppendWithLineFeeds(block, std::exchange(after_return_, block.ends_with('\r')), text);
  line_ += CountLineFeeds(std::string_view(text).substr(start));
  return true;
}

void TextReader::FailAfter(std::string_view decoded, std::string_view fault) const {
  std::string text;
  AppendWithLineFeeds(decoded, after_return_, text);
  Fail("{}:{}: {}", path_.string(), line_ + CountLineFeeds(text), fault);
}

std::string ReadText(const Path& path, int64_t limit, std::string_view encoding) {
  const File file(path, File::Mode::kRead);
  std::string block;
  int64_t offset = 0;
  const auto next = [&]() -> std::string_view {
    block.resize(std::clamp<int64_t>(file.size() - offset, 1, TextReader::kBlockBytes));
    block.resize(file.ReadAt(offset, std::as_writable_bytes(std::span(block))));
    offset += std::ssize(block);
    Require(offset <= limit, "{} is too large: the limit for this kind of file is {}", path.string(),
            DescribeBytes(limit));
    return block;
  };
  TextReader reader(path, next, encoding);
  std::string text;
  while (reader.Read(text)) continue;
  return text;
}

std::optional<std::string_view> WhyNotText(std::string_view head, std::string_view encoding) {
  head = head.substr(0, kHeadBytes);
  if (const auto format = Match(kFormats, head)) return format;
  const bool wide = UnitBytes(DetectUnicode(head).value_or(encoding)) > 1;
  if (!wide && head.find('\0') != std::string_view::npos) return "a binary file, with NUL bytes";
  return std::nullopt;
}

size_t CountCharacters(std::string_view text) { return text.size() - std::ranges::count_if(text, IsUtf8Continuation); }

int64_t CountLineFeeds(std::string_view text) {
  int64_t count = 0;
  for (size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n', at + 1)) ++count;
  return count;
}

}  // namespace weft
