#include "weft/inference/paged_engine.h"

#include "weft/cluster/agree.h"
#include "weft/inference/cache_size.h"
#include "weft/inference/paged_model.h"
#include "weft/inference/prompt_lookup.h"
#include "weft/inference/sampler.h"
#include "weft/inference/scheduler.h"

namespace weft {
namespace {

SchedulerOptions SchedulingOf(const Config& c) {
  const bool chunks = c.use_chunked_prefill || !c.IsSet("use_chunked_prefill");
  return {.most_running = c.max_concurrent_decodes,
          .chunk = chunks ? c.prefill_chunk_size : c.max_target_length,
          .shares_prefixes = c.enable_prefix_caching || !c.IsSet("enable_prefix_caching"),
          .shares_samples = c.multi_sampling};
}

// A guess is right if it is what the model itself then picks, with that position's own random bits. So guesses change
// how many steps a text takes, and never the text. A draft model reads all that the model does, into the same pages of
// a cache of its own.
class PagedEngine final : public Engine {
 public:
  PagedEngine(Tokenizer tokenizer, PlacedModel model, std::optional<PlacedModel> draft, const PageLayout& layout,
              const SchedulerOptions& options, int64_t guesses, std::vector<ServedAdapter> adapters)
      : tokenizer_(std::move(tokenizer)),
        eos_(EosIds(model.config(), tokenizer_)),
        layout_(layout),
        options_(options),
        guesses_(guesses),
        adapters_(std::move(adapters)),
        model_(std::move(model), layout, options.most_running),
        scheduler_(layout, options) {
    if (draft) draft_.emplace(std::move(*draft), layout, options.most_running);
    for (PagedModel* owner : {&model_, draft_ ? &*draft_ : nullptr}) {
      if (owner == nullptr) continue;
      for (PageMover& mover : owner->movers()) movers_.emplace_back(&owner->placed(), &mover);
    }
  }

  const Tokenizer& tokenizer() const override { return tokenizer_; }
  int64_t max_length() const override { return layout_.longest; }
  std::vector<ServedAdapter> adapters() const override { return adapters_; }
  void Check(const EngineRequest& request) const override {
    Require<UsageError>(request.adapter >= 0 && request.adapter < std::max<int64_t>(std::ssize(adapters_), 1),
                        "there is no adapter {}", request.adapter);
    CheckRequest(request, model_.config().vocab_size, layout_.longest);
    if (request.media) CheckMedia(*request.media);
    const auto fits = [&](const Array& pages, const auto& entry) {
      return entry.second->TypeOf(std::ssize(request.prompt)).Matches({pages.dtype(), pages.shape()});
    };
    Require<UsageError>(request.prefill.empty() || std::ranges::equal(request.prefill, movers_, fits),
                        "the prompt's KV cache has other pages than this engine. See pagedattn_tokens_per_page");
  }

  int64_t Add(EngineRequest request) override {
    Check(request);
    request.max_tokens = std::min(request.max_tokens, layout_.longest + 1 - std::ssize(request.prompt));
    if (!request.ignore_eos) request.stop_ids.insert(request.stop_ids.end(), eos_.begin(), eos_.end());
    scheduler_.Add({requests_, std::move(request), tokenizer_});
    return requests_++;
  }

  void Cancel(int64_t request) override { scheduler_.Remove(request); }

  void Reset() override { scheduler_ = Scheduler(layout_, options_); }

  std::vector<EngineOutput> Step() override {
    const std::vector<Sequence*> planned = scheduler_.Plan([&](Sequence& s) { return Guess(s); });
    if (planned.empty()) return {};
    for (Sequence* s : planned) TakePrefill(*s);
    if (draft_) Draft(planned);
    std::vector<Stretch> stretches;
    for (Sequence* s : planned) {
      s->tokens.resize(std::max(s->known, s->end));
      drafted_ += std::ssize(s->tokens) - s->known;
      stretches.push_back({std::span(s->tokens).first(s->end), s->computed, s->FirstScored(), &s->lease.pages});
      stretches.back().media = s->request.media.get();
      if (adapters_.empty()) continue;
      stretches.back().first_rank = static_cast<int32_t>(adapters_[s->request.adapter].first);
      stretches.back().end_rank = static_cast<int32_t>(adapters_[s->request.adapter].end);
    }
    model_.Run(stretches, [&](int64_t i, int64_t position, std::span<const float> logits) {
      Read(*planned[i], position, logits);
    });
    ++steps_;

    std::vector<EngineOutput> outputs;
    for (Sequence* s : planned) {
      s->computed = s->end;
      if (s->computed >= s->prompt_length() && std::exchange(s->request.gives_prefill, false)) GivePrefill(*s);
      scheduler_.Advanced(*s);
      EngineOutput& output = s->output;
      if (output.tokens.empty() && output.finish == Finish::kNotYet) continue;
      outputs.push_back(std::exchange(output, {.request = output.request, .cached_tokens = output.cached_tokens}));
      if (outputs.back().finish != Finish::kNotYet) scheduler_.Remove(output.request);
    }
    return outputs;
  }

  bool idle() const override { return scheduler_.idle(); }

  EngineStats stats() const override {
    EngineStats stats = scheduler_.stats();
    stats.steps = steps_;
    stats.generated_tokens = generated_;
    stats.drafted_tokens = drafted_;
    stats.accepted_tokens = accepted_;
    return stats;
  }

  uint64_t Fingerprint() const override {
    return model_.placed().Fingerprint() + (draft_ ? 3 * draft_->placed().Fingerprint() : 0);
  }

  std::vector<OpTime> Profile() const override { return model_.Profile(); }

 private:
  // An image whose tokens see each other needs all its pages at once, which may be more than a window has.
  void CheckMedia(const PromptMedia& media) const {
    for (const PromptMedia::Group& group : media.groups()) {
      Require<UsageError>(Has(model_.config(), group.sense), "the prompt needs {}=true",
                          group.sense == Sense::kVision ? "use_multimodal" : "use_audio");
    }
    for (int64_t position = 0; position < media.length(); position += media.AheadOf(position) + 1) {
      const int64_t last = position + media.AheadOf(position);
      for (const auto& [reach, pages] : layout_.pages) {
        Require<UsageError>(last / layout_.page_size - reach.First(position) / layout_.page_size < pages,
                            "the KV cache cannot hold an image of {} tokens at once. Raise pagedattn_num_pages",
                            last + 1 - position);
      }
    }
  }

  void TakePrefill(Sequence& s) {
    const Prefill prefill = std::exchange(s.request.prefill, {});
    for (size_t i = 0; i < prefill.size(); ++i) {
      movers_[i].second->Write(*movers_[i].first, s.lease.pages, s.prompt_length(), s.shared, prefill[i]);
    }
  }

  void GivePrefill(Sequence& s) {
    for (const auto& [model, mover] : movers_) {
      s.output.prefill.push_back(mover->Read(*model, s.lease.pages, s.prompt_length()));
    }
  }

  // A head may have rows that the tokenizer lacks.
  int64_t Known(std::span<const float> logits) const {
    return std::min<int64_t>(std::ssize(logits), tokenizer_.size());
  }

  int32_t Sample(const Sequence& s, int64_t position, std::span<const float> logits) {
    return sampler_.Sample(logits.first(Known(logits)), s.request.sampling, std::span(s.tokens).first(position + 1),
                           s.prompt_length());
  }

  // How many tokens to guess. Those of a lookup are appended at once.
  int64_t Guess(Sequence& s) const {
    const int64_t count = std::clamp<int64_t>(s.request.max_tokens - s.generated() - 1, 0, guesses_);
    if (draft_) return count;
    std::ranges::copy(LookUp(s.tokens, count), std::back_inserter(s.tokens));
    return std::ssize(s.tokens) - s.known;
  }

  // Runs the draft model up to each sequence's end, and appends its guesses one round at a time.
  void Draft(std::vector<Sequence*> sequences) {
    for (int64_t round = 0; !sequences.empty(); ++round) {
      std::vector<Stretch> stretches;
      for (const Sequence* s : sequences) {
        const int64_t end = std::min(s->known + round, s->end);
        stretches.push_back({std::span(s->tokens).first(end), round == 0 ? s->computed : end - 1,
                             end >= s->known && end < s->end ? end - 1 : end, &s->lease.pages});
      }
      draft_->Run(stretches, [&](int64_t i, int64_t position, std::span<const float> logits) {
        Sequence& s = *sequences[i];
        int32_t guess = 0;
        try {
          guess = std::min(Sample(s, position, logits), static_cast<int32_t>(model_.config().vocab_size - 1));
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a draft that overflows only guesses badly.
        }
        s.tokens.push_back(guess);
      });
      std::erase_if(sequences, [&](const Sequence* s) { return s->known + round >= s->end; });
    }
  }

  void Read(Sequence& s, int64_t position, std::span<const float> logits) {
    if (position >= s.end || s.output.finish != Finish::kNotYet) return;
    const EngineRequest& request = s.request;
    try {
      if (position + 1 < s.known) {
        s.output.prompt.push_back(Score(logits, s.tokens[position + 1], request.top_log_probs, Known(logits)));
      } else if (request.max_tokens == 0) {
        s.output.finish = Finish::kLength;
      } else {
        const int32_t id = Sample(s, position, logits);
        const double temperature = request.tempered_log_probs ? request.sampling.temperature : 1;
        Append(s, request.log_probs ? Score(logits, id, request.top_log_probs, Known(logits), temperature)
                                    : ScoredToken{id});
      }
    } catch (const Error& error) {
      s.output.finish = Finish::kError;
      s.output.error = error.what();
    }
  }

  void Append(Sequence& s, ScoredToken token) {
    if (s.known < s.end && s.tokens[s.known] == token.id) {
      ++accepted_;
    } else {  // What was computed past here followed a wrong guess.
      s.end = s.known;
      s.tokens.resize(s.known);
      s.tokens.push_back(token.id);
    }
    ++s.known;
    ++generated_;

    EngineOutput& output = s.output;
    if (std::ranges::count(s.request.stop_ids, token.id) > 0) {
      output.finish = Finish::kStopToken;
    } else {
      output.text += s.text.Push(token.id);
      if (s.generated() == s.request.max_tokens) output.finish = Finish::kLength;
      if (s.text.stopped()) output.finish = Finish::kStopString;
    }
    if (output.finish != Finish::kNotYet) output.text += s.text.Finish();
    output.tokens.push_back(std::move(token));
  }

  Tokenizer tokenizer_;
  std::vector<int32_t> eos_;
  PageLayout layout_;
  SchedulerOptions options_;
  int64_t guesses_;
  std::vector<ServedAdapter> adapters_;
  PagedModel model_;
  std::optional<PagedModel> draft_;
  std::vector<std::pair<const PlacedModel*, PageMover*>> movers_;  // Of both.
  Scheduler scheduler_;
  Sampler sampler_;
  int64_t requests_ = 0, steps_ = 0, generated_ = 0, drafted_ = 0, accepted_ = 0;
};

}  // namespace

std::unique_ptr<Engine> MakeEngine(Tokenizer tokenizer, PlacedModel model, std::optional<PlacedModel> draft,
                                   std::vector<ServedAdapter> adapters) {
  const Config& config = model.config();
  const SchedulerOptions options = SchedulingOf(config);
  const int64_t guesses = draft && !config.IsSet("speculative_tokens") ? 4 : config.speculative_tokens;
  std::map<Reach, int64_t> page_bytes = model.PageBytes(config.pagedattn_tokens_per_page);
  if (draft) {
    for (const auto& [reach, bytes] : draft->PageBytes(config.pagedattn_tokens_per_page)) page_bytes[reach] += bytes;
  }
  const int64_t free_bytes = -cluster::Highest(-model.backend().available_bytes());
  const int64_t step_tokens =
      options.chunk + options.most_running * guesses + (SeesAhead(config) ? ImageTokens(config) : 0);
  const PageLayout layout = SizeCache(config, page_bytes, free_bytes, step_tokens);
  return std::make_unique<PagedEngine>(std::move(tokenizer), std::move(model), std::move(draft), layout, options,
                                       guesses, std::move(adapters));
}

}  // namespace weft
