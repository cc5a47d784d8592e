#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/files.h"
#include "weft/hub/source.h"
#include "weft/tokenizer/place.h"

namespace weft {

struct AddedToken;

// Text to ids and back. Every kind of file becomes a Hugging Face tokenizer.json when it is read. Immutable, cheap to
// copy and thread-safe.
class Tokenizer {
 public:
  // From a file, a folder or hf://owner/name[@revision], with the tokenizer_config.json and chat template beside it.
  static Tokenizer Load(const Path& name);

  // From its tokenizer.json, or else its tokenizer.model.
  static Tokenizer Load(const Source& source);

  // From the bytes of a tokenizer.json, a SentencePiece model or a tiktoken file, and of a tokenizer_config.json.
  static Tokenizer Parse(std::string bytes, std::string_view config_json = "{}");

  // Writes tokenizer.json and tokenizer_config.json, which holds the chat template, in the form that transformers
  // loads.
  void Save(const Path& folder) const;

  // Adds no special tokens, but one that is spelled out in the text becomes its id.
  std::vector<int32_t> Encode(std::string_view text, Place place = Place::kStart) const;

  // What transformers' tokenizer(text) gives: the same between the tokens that the post-processor adds.
  std::vector<int32_t> EncodeWithSpecialTokens(std::string_view text) const;

  // A place near the end of `text` where it can be cut without changing the ids, whatever follows it, provided that
  // the rest is encoded as Place::kMidText. 0 if none.
  size_t SafeCut(std::string_view text) const;

  // Special tokens are spelled out, and bytes that form no character become U+FFFD.
  std::string Decode(std::span<const int32_t> ids) const;

  // What one token stands for, which may be part of a character.
  std::string_view Bytes(int32_t id) const;

  int64_t size() const;                      // The highest id, plus one.
  std::optional<int32_t> bos() const;        // Set only if the tokenizer puts it before a text, which GPT-2's does not.
  std::optional<int32_t> named_bos() const;  // The config's bos_token, whether or not it is put there.
  std::optional<int32_t> eos() const;
  const std::string& json() const;               // The text of tokenizer.json.
  const std::string& config_json() const;        // And of tokenizer_config.json.
  const std::vector<AddedToken>& added() const;  // What the two say of the tokens that are matched whole.

  Tokenizer WithChatTemplate(const std::string& source) const;

  // Differs between tokenizers that differ, and survives Save and Load.
  std::string Fingerprint() const;

 private:
  friend class StreamDecoder;
  struct Parts;
  explicit Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

// Decodes ids one at a time. Its results, joined, are Decode's, and none splits a character.
class StreamDecoder {
 public:
  // Place::kMidText continues a text, such as a prompt, and so keeps the space that the first token starts with.
  explicit StreamDecoder(Tokenizer tokenizer, Place place = Place::kStart);

  // The characters that `id` completes.
  std::string Push(int32_t id);

  // U+FFFD if the ids ended within a character, and otherwise nothing.
  std::string Finish();

 private:
  Tokenizer tokenizer_;
  bool strip_space_;
  std::string pending_;
};

}  // namespace weft
