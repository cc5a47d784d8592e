#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "weft/base/base64.h"

namespace weft {

// Writes a record of a table as JSON, with no tree in between. It is inline for the sake of Arrow's module.
class JsonWriter {
 public:
  std::string_view text() const { return text_; }
  void Clear() { text_.clear(); }

  // A number, a word such as null, or the bracket that opens an array or an object.
  void Add(std::string_view item) {
    if (!text_.empty() && text_.back() != '{' && text_.back() != '[' && text_.back() != ':') text_ += ',';
    text_ += item;
  }
  void Close(char bracket) { text_ += bracket; }

  // Bytes that are not UTF-8 stay so.
  void String(std::string_view bytes) {
    Add("\"");
    for (const char byte : bytes) {
      if (byte == '"' || byte == '\\' || static_cast<unsigned char>(byte) < ' ') {
        text_ += fmt::format("\\u{:04x}", static_cast<int>(byte));
      } else {
        text_ += byte;
      }
    }
    text_ += '"';
  }

  // For what is no text, such as an image. As an object it cannot be taken for any.
  void Bytes(std::string_view bytes) { Add(R"({"base64":")" + ToBase64(bytes) + "\"}"); }

  void Key(std::string_view name) {
    String(name);
    text_ += ':';
  }

 private:
  std::string text_;
};

}  // namespace weft
