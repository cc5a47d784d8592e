#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "weft/base/thread_pool.h"
#include "weft/data/attachments.h"
#include "weft/data/corpus.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

// The next ids of a document, which may be none.
struct Encoded {
  std::span<const int32_t> ids;
  bool ends_document;
  bool was_text;
  const Passage* source;   // Without its content.
  std::string_view fault;  // Why a record gave no ids, if it is malformed.
  const Attachments& attachments;
};

struct EncodedRecord {
  std::vector<int32_t> ids;  // They are marked.
  Attachments attachments;
};
// From a whole record of that file. A UsageError is no fault of the record, and ends the work.
using EncodeRecord = std::function<EncodedRecord(std::string_view, const Path&)>;
using VisitIds = std::function<void(const Encoded&)>;

// Tokenizes on all cores and in bounded memory, and gives each document, in order, the ids that Encode gives it whole.
// Passages that are ids already pass through.
class Encoder {
 public:
  // Without a tokenizer, text is an error. Unless `vocab_size` is 0, so is a token past it.
  Encoder(const Tokenizer* tokenizer, int64_t vocab_size, VisitIds visit, EncodeRecord encode_record = {},
          int threads = AvailableCores())
      : tokenizer_(tokenizer),
        vocab_size_(vocab_size),
        visit_(std::move(visit)),
        encode_record_(std::move(encode_record)),
        pool_(threads) {}

  void Add(Passage passage);

  // Visits every document that has ended.
  void Flush();

 private:
  // What can be encoded by itself.
  struct Job {
    std::string text;
    Passage source;  // Without its content.
    Place place;
    std::vector<int32_t> ids;
    bool is_text;
    std::string fault;
    bool malformed = false;  // The fault spoils only this record.
    Attachments attachments;
  };

  void Queue(Job job);
  void Encode(Job& job) const;

  const Tokenizer* tokenizer_;
  int64_t vocab_size_;
  VisitIds visit_;
  EncodeRecord encode_record_;
  ThreadPool pool_;
  std::string uncut_;
  Place place_ = Place::kStart;  // Of `uncut_` in its document.
  size_t retry_at_ = 0;
  std::vector<Job> wave_;  // Enough to keep every core busy.
  int64_t wave_bytes_ = 0;
};

void EncodeCorpus(const Corpus& corpus, const Tokenizer* tokenizer, int64_t vocab_size, const VisitIds& visit);

}  // namespace weft
