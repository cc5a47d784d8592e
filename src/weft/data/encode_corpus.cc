#include "weft/data/encode_corpus.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "weft/base/error.h"
#include "weft/base/memory.h"
#include "weft/base/thread_pool.h"

namespace weft {
namespace {

constexpr int64_t kWaveBytesPerThread = 2 << 20;
constexpr int64_t kMostUncutBytes = 64 << 20;

// Text that can be encoded by itself.
struct Job {
  std::string text;
  Passage source;  // Without its text.
  Place place;
  std::vector<int32_t> ids;
  std::string fault;
};

// Gathers passages into jobs, and jobs into waves that keep every core busy.
class Encoder {
 public:
  Encoder(const Tokenizer& tokenizer, int64_t vocab_size, const VisitIds& visit)
      : tokenizer_(tokenizer), vocab_size_(vocab_size > 0 ? vocab_size : tokenizer.size()), visit_(visit) {}

  void Add(Passage passage) {
    passage.line -= std::ranges::count(uncut_, '\n');
    uncut_ += std::exchange(passage.text, {});
    // After a failure to cut, wait for twice the text, so that the searches stay linear.
    const size_t cut = passage.ends_document       ? uncut_.size()
                       : uncut_.size() < retry_at_ ? 0
                                                   : tokenizer_.SafeCut(uncut_);
    if (cut == 0 && !passage.ends_document) {
      if (uncut_.size() >= retry_at_) retry_at_ = std::min<size_t>(2 * uncut_.size(), kMostUncutBytes);
      if (std::ssize(uncut_) > kMostUncutBytes) {
        Fail("{}: the tokenizer finds no break between words in the next {}, which is the limit. Split the file",
             passage.file->Where(passage.line), DescribeBytes(kMostUncutBytes));
      }
      return;
    }
    retry_at_ = 0;
    wave_.push_back({uncut_.substr(0, cut), passage, place_});
    place_ = passage.ends_document ? Place::kStart : Place::kMidText;
    uncut_.erase(0, cut);
    wave_bytes_ += static_cast<int64_t>(cut + sizeof(Job));
    if (wave_bytes_ >= kWaveBytesPerThread * pool_.threads()) Flush();
  }

  void Flush() {
    pool_.For(std::ssize(wave_), [&](int64_t job, int /*thread*/) { Encode(wave_[job]); });
    for (const Job& job : wave_) {
      if (!job.fault.empty()) Fail("{}: {}", job.source.file->Where(job.source.line), job.fault);
      visit_(job.ids, job.source.ends_document);
    }
    wave_.clear();
    wave_bytes_ = 0;
  }

 private:
  void Encode(Job& job) const try {
    job.ids = tokenizer_.Encode(job.text, job.place);
    const auto past = std::ranges::find_if(job.ids, [&](int32_t id) { return id >= vocab_size_; });
    if (past == job.ids.end()) return;
    if (job.source.file->format == FileFormat::kPlainText)
      job.source.line += std::ranges::count(tokenizer_.Decode({job.ids.begin(), past}), '\n');
    job.fault = fmt::format("the token {} ({:?}) is past vocab_size={}. This tokenizer needs vocab_size={}", *past,
                            tokenizer_.Bytes(*past), vocab_size_, tokenizer_.size());
  } catch (const std::exception& fault) {  // Nothing may be thrown on the pool.
    job.fault = fault.what();
  }

  const Tokenizer& tokenizer_;
  int64_t vocab_size_;
  const VisitIds& visit_;
  ThreadPool pool_;
  std::string uncut_;
  Place place_ = Place::kStart;  // Of `uncut_` in its document.
  size_t retry_at_ = 0;
  std::vector<Job> wave_;
  int64_t wave_bytes_ = 0;
};

}  // namespace

void EncodeCorpus(const Corpus& corpus, const Tokenizer& tokenizer, int64_t vocab_size, const VisitIds& visit) {
  Encoder encoder(tokenizer, vocab_size, visit);
  corpus.Read("Tokenizing", [&](const Passage& passage) { encoder.Add(passage); });
  encoder.Flush();
}

}  // namespace weft
