#include "weft/tokenizer/trainer.h"

#include <nlohmann/json.hpp>
#include <queue>
#include <utility>
#include <vector>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/tokenizer/byte_alphabet.h"

namespace weft {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr std::string_view kEndOfText = "<|endoftext|>";
constexpr size_t kMostWordBytes = 64;  // Longer words count in parts, which bounds a merge's work and a token's length.

// The words as tokens, and how often each pair of neighbours occurs. A merge visits only the words that have its pair.
class PairCounts {
 public:
  struct Pair {
    int32_t left = 0;
    int32_t right = 0;
    int64_t count = 0;
    std::vector<int32_t> words;  // That have had it.
  };

  explicit PairCounts(const std::deque<TokenizerTrainer::Word>& words) {
    for (const auto& [bytes, count] : words) {
      const auto index = static_cast<int32_t>(words_.size());
      auto& ids = words_.emplace_back(Word{{}, count}).ids;
      for (const uint8_t byte : bytes) ids.push_back(byte);
      for (size_t i = 1; i < ids.size(); ++i) Count(ids[i - 1], ids[i], index);
    }
    QueueRisen();
  }

  // The commonest pair that occurs at least twice; of equals, the one first seen. It lasts until the next Merge.
  Pair* Commonest() {
    while (!queue_.empty()) {
      const auto [count, order] = queue_.top();
      queue_.pop();
      if (pairs_[-order].count == count) return &pairs_[-order];
      Queue(-order);  // Counts that fell are corrected only when they come up.
    }
    return nullptr;
  }

  void Merge(Pair& pair, int32_t result) {
    for (const int32_t word : std::exchange(pair.words, {})) MergeIn(word, pair.left, pair.right, result);
    QueueRisen();
  }

 private:
  struct Word {
    std::vector<int32_t> ids;
    int64_t count;
  };

  void MergeIn(int32_t word, int32_t left, int32_t right, int32_t result) {
    std::vector<int32_t>& ids = words_[word].ids;
    size_t kept = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] != left || i + 1 == ids.size() || ids[i + 1] != right) {
        ids[kept++] = ids[i];
        continue;
      }
      ++i;
      Uncount(left, right, word);
      if (kept > 0) {
        Uncount(ids[kept - 1], left, word);
        Count(ids[kept - 1], result, word);
      }
      if (i + 1 < ids.size()) {
        Uncount(right, ids[i + 1], word);
        Count(result, ids[i + 1], word);
      }
      ids[kept++] = result;
    }
    ids.resize(kept);
  }

  void Count(int32_t left, int32_t right, int32_t word) {
    int64_t& number = numbers_[PairKey(left, right)];
    if (number == 0) {
      pairs_.push_back({left, right});
      number = std::ssize(pairs_);
    }
    Pair& pair = pairs_[number - 1];
    pair.count += words_[word].count;
    if (pair.words.empty() || pair.words.back() != word) pair.words.push_back(word);
  }

  void Uncount(int32_t left, int32_t right, int32_t word) {
    pairs_[numbers_[PairKey(left, right)] - 1].count -= words_[word].count;
  }

  void Queue(int64_t pair) {
    if (pairs_[pair].count >= 2) queue_.emplace(pairs_[pair].count, -pair);
  }

  // Only pairs with the newest token rise, and all of those are new.
  void QueueRisen() {
    for (; queued_ < std::ssize(pairs_); ++queued_) Queue(queued_);
  }

  std::vector<Word> words_;
  std::deque<Pair> pairs_;
  FlatMap<uint64_t, int64_t> numbers_;                      // A pair's index, plus one.
  std::priority_queue<std::pair<int64_t, int64_t>> queue_;  // Its count when queued, and its index negated.
  int64_t queued_ = 0;
};

std::string ToJson(const std::vector<std::string>& tokens, OrderedJson merges) {
  OrderedJson::object_t vocab;
  for (const std::string& token : tokens) vocab.emplace_back(token, vocab.size());
  const OrderedJson byte_level = {
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", true}};
  const OrderedJson end_of_text = {{"id", tokens.size() - 1}, {"content", kEndOfText}, {"single_word", false},
                                   {"lstrip", false},         {"rstrip", false},       {"normalized", false},
                                   {"special", true}};
  const OrderedJson root = {{"version", "1.0"},
                            {"added_tokens", OrderedJson::array({end_of_text})},
                            {"normalizer", nullptr},
                            {"pre_tokenizer", byte_level},
                            {"post_processor", byte_level},
                            {"decoder", byte_level},
                            {"model", {{"type", "BPE"}, {"vocab", std::move(vocab)}, {"merges", std::move(merges)}}}};
  return root.dump(1) + "\n";
}

}  // namespace

TokenizerTrainer::TokenizerTrainer(int64_t vocab_size) : vocab_size_(vocab_size) {
  Require<UsageError>(vocab_size > 256, "vocab_size={} is too small: the bytes and {} need 257. Raise it", vocab_size,
                      kEndOfText);
  pipeline_.raw_tokens.Add({std::string(kEndOfText)});
  pipeline_.pre_tokenizers.push_back(WordStage());
}

void TokenizerTrainer::Add(std::string_view text) {
  const auto count = [&](std::string_view word) {
    for (size_t at = 0; at < word.size(); at += kMostWordBytes) {
      const std::string_view part = word.substr(at, kMostWordBytes);
      if (const auto* known = index_.Find(part)) {
        ++(*known)->count;
      } else {
        Word& added = words_.emplace_back(Word{std::string(part), 1});
        index_[added.bytes] = &added;
      }
    }
  };
  pipeline_.Split(text, Place::kStart, [](int32_t) {}, count);
}

Tokenizer TokenizerTrainer::Train() const {
  std::vector<std::string> tokens;
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(SpellBytes(std::string(1, static_cast<char>(byte))));
  OrderedJson merges = OrderedJson::array();
  PairCounts counts(words_);
  // No token is made twice: the same bytes between the same cuts merge alike in every word.
  while (std::ssize(tokens) + 1 < vocab_size_) {
    if (tokens.size() % 1024 == 0) ShowStatus(fmt::format("Learning tokens: {} of {}", tokens.size(), vocab_size_));
    PairCounts::Pair* pair = counts.Commonest();
    if (!pair) break;
    merges.push_back(tokens[pair->left] + " " + tokens[pair->right]);
    tokens.push_back(tokens[pair->left] + tokens[pair->right]);
    counts.Merge(*pair, static_cast<int32_t>(tokens.size() - 1));
  }
  ShowStatus("");
  tokens.emplace_back(kEndOfText);
  return Tokenizer::Parse(ToJson(tokens, std::move(merges)),
                          R"({"bos_token": null, "clean_up_tokenization_spaces": false})");
}

}  // namespace weft
