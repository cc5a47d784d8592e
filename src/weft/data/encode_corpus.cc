#include "weft/data/encode_corpus.h"

#include <algorithm>
#include <utility>

#include "weft/base/error.h"
#include "weft/base/memory.h"
#include "weft/data/marked_ids.h"

namespace weft {
namespace {

constexpr int64_t kWaveBytesPerThread = 2 << 20;
constexpr int64_t kMostUncutBytes = 64 << 20;

}  // namespace

void Encoder::Add(Passage passage) {
  if (!passage.ids.empty()) {
    const std::span ids = std::exchange(passage.ids, {});
    return Queue({.source = passage, .ids = {ids.begin(), ids.end()}});
  }
  if (tokenizer_ == nullptr) {
    Fail(
        "{} is text, where ids are expected. Text needs tokenizer_path, and tokenize_train_data or "
        "tokenize_eval_data left true",
        passage.file->Where(passage.line));
  }
  passage.line -= std::ranges::count(uncut_, '\n');
  uncut_ += std::exchange(passage.text, {});
  // After a failure to cut, wait for twice the text, so that the searches stay linear.
  const size_t cut = passage.ends_document       ? uncut_.size()
                     : uncut_.size() < retry_at_ ? 0
                                                 : tokenizer_->SafeCut(uncut_);
  if (cut == 0 && !passage.ends_document) {
    if (uncut_.size() >= retry_at_) retry_at_ = std::min<size_t>(2 * uncut_.size(), kMostUncutBytes);
    if (std::ssize(uncut_) > kMostUncutBytes) {
      Fail("{}: the tokenizer finds no break between words in the next {}, which is the limit. Split the file",
           passage.file->Where(passage.line), DescribeBytes(kMostUncutBytes));
    }
    return;
  }
  retry_at_ = 0;
  Queue({.text = uncut_.substr(0, cut), .source = passage, .place = place_, .is_text = true});
  place_ = passage.ends_document ? Place::kStart : Place::kMidText;
  uncut_.erase(0, cut);
}

void Encoder::Queue(Job job) {
  wave_bytes_ += static_cast<int64_t>(job.text.size() + job.ids.size() * sizeof(int32_t) + sizeof(Job));
  wave_.push_back(std::move(job));
  if (wave_bytes_ >= kWaveBytesPerThread * pool_.threads()) Flush();
}

void Encoder::Flush() {
  pool_.For(std::ssize(wave_), [&](int64_t job, int /*thread*/) { Encode(wave_[job]); });
  for (const Job& job : wave_) {
    if (!job.fault.empty() && !job.malformed) Fail("{}: {}", job.source.file->Where(job.source.line), job.fault);
    visit_({job.ids, job.source.ends_document, job.is_text, &job.source, job.fault, job.attachments});
  }
  wave_.clear();
  wave_bytes_ = 0;
}

void Encoder::Encode(Job& job) const try {
  if (encode_record_) {
    job.malformed = true;
    EncodedRecord record = encode_record_(job.text, job.source.file->path);
    job.ids = std::move(record.ids);
    job.attachments = std::move(record.attachments);
    job.malformed = job.is_text = false;
  }
  if (job.is_text) job.ids = tokenizer_->Encode(job.text, job.place);
  if (vocab_size_ == 0) return;
  const auto past =
      std::ranges::find_if(job.ids, [&](int32_t id) { return id != kPairBreak && IdOf(id) >= vocab_size_; });
  if (past == job.ids.end()) return;
  if (!job.is_text)
    Fail("the token {} is past vocab_size={}. Raise that, or check the column", IdOf(*past), vocab_size_);
  if (job.source.file->format == FileFormat::kPlainText) {
    job.source.line += std::ranges::count(tokenizer_->Decode({job.ids.begin(), past}), '\n');
  }
  Fail("the token {} ({:?}) is past vocab_size={}. This tokenizer needs vocab_size={}", *past, tokenizer_->Bytes(*past),
       vocab_size_, tokenizer_->size());
} catch (const std::exception& fault) {  // Nothing may be thrown on the pool.
  job.fault = fault.what();
  if (dynamic_cast<const UsageError*>(&fault) != nullptr) job.malformed = false;
}

void EncodeCorpus(const Corpus& corpus, const Tokenizer* tokenizer, int64_t vocab_size, const VisitIds& visit) {
  Encoder encoder(tokenizer, vocab_size, visit);
  corpus.Read("Tokenizing", [&](const Passage& passage) { encoder.Add(passage); });
  encoder.Flush();
}

}  // namespace weft
