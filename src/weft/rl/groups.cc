#include "weft/rl/groups.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "weft/base/error.h"
#include "weft/config/words.h"

namespace weft {
namespace {

constexpr double kLeastDeviation = 1e-4;     // As in TRL.
constexpr int64_t kLongestSharedRow = 4096;  // A row's mask grows with the square of its length.

// Writes tokens one after another, into those rows that this process holds.
class RowWriter {
 public:
  RowWriter(const Config& config, Batch& batch)
      : batch_(batch),
        length_(config.max_target_length),
        rows_(config.BatchRows()),
        parts_(config.gradient_accumulation_steps) {
    std::vector columns{batch.inputs, batch.targets, batch.positions, batch.segments, batch.scored};
    columns.insert(columns.end(), batch.extras.begin(), batch.extras.end());
    for (const Array& column : columns) std::memset(column.data(), 0, column.bytes());
  }

  int64_t room() const { return length_ - used_; }
  int64_t written() const { return written_; }

  void NewRow() {
    Require(next_row_ < rows_ * parts_, "the completions do not fit in {} rows", rows_ * parts_);
    const int64_t row = next_row_ % rows_ * parts_ + next_row_ / rows_;
    const auto held = std::ranges::lower_bound(batch_.rows, row);
    start_ = held != batch_.rows.end() && *held == row ? (held - batch_.rows.begin()) * length_ : -1;
    ++next_row_;
    used_ = segment_ = 0;
  }

  void NewSegment() { ++segment_; }

  void AddPrompt(std::span<const int32_t> prompt) {
    for (int64_t i = 0; i + 1 < std::ssize(prompt); ++i) Add(prompt[i], prompt[i + 1], i);
  }

  void AddCompletion(std::span<const int32_t> prompt, const Completion& completion, double advantage) {
    const std::vector<int32_t>& tokens = completion.tokens;
    for (int64_t i = 0; i < std::ssize(tokens); ++i) {
      const int64_t at = Add(i > 0 ? tokens[i - 1] : prompt.back(), tokens[i], std::ssize(prompt) - 1 + i);
      if (at < 0 || !completion.IsSampled(i)) continue;
      batch_.scored.ints()[at] = 1;
      batch_.extras[kAdvantages].Set(at, advantage);
      batch_.extras[kSampledLogProbs].Set(at, completion.log_probs[i]);
    }
  }

 private:
  // Returns its place in the arrays, or -1 in another process's row.
  int64_t Add(int32_t input, int32_t target, int64_t position) {
    const int64_t at = start_ + used_++;
    ++written_;
    if (start_ < 0) return -1;
    batch_.inputs.ints()[at] = input;
    batch_.targets.ints()[at] = target;
    batch_.positions.ints()[at] = static_cast<int32_t>(position);
    batch_.segments.ints()[at] = segment_;
    return at;
  }

  Batch& batch_;
  int64_t length_, rows_, parts_;
  int64_t next_row_ = 0, start_ = -1, used_ = length_, written_ = 0;
  int32_t segment_ = 0;
};

// Takes the longest completion that fits, until none does.
void PackGroup(const PromptGroup& group, double scale, bool shares, RowWriter& writer) {
  const std::vector<double> advantages = group.Advantages();
  std::multimap<int64_t, size_t, std::greater<>> left;
  for (size_t i = 0; i < advantages.size(); ++i) left.emplace(std::ssize(group.completions[i].tokens), i);
  for (bool has_prompt = false; !left.empty();) {
    const auto next = left.lower_bound(writer.room() - (has_prompt ? 0 : std::ssize(group.prompt) - 1));
    if (next == left.end()) {
      writer.NewRow();
      has_prompt = false;
      continue;
    }
    writer.NewSegment();
    if (!has_prompt) {
      writer.AddPrompt(group.prompt);
      if (shares && group.prompt.size() > 1) writer.NewSegment();
    }
    writer.AddCompletion(group.prompt, group.completions[next->second], scale * advantages[next->second]);
    has_prompt = shares;
    left.erase(next);
  }
}

// Its share in what the loss is a mean over.
int64_t WeightOf(const Config& config, const PromptGroup& group) {
  int64_t weight = 0;
  for (const Completion& c : group.completions) weight += config.loss_agg_mode == "token-mean" ? c.sampled() : 1;
  return weight;
}

}  // namespace

bool Completion::IsSampled(int64_t token) const {
  return std::ranges::none_of(replies, [&](const auto& reply) { return reply.first <= token && token < reply.second; });
}

int64_t Completion::sampled() const {
  int64_t count = std::ssize(tokens);
  for (const auto& [begin, end] : replies) count -= end - begin;
  return count;
}

bool PromptGroup::IsFlat() const {
  return std::ranges::all_of(completions, [&](const Completion& c) { return c.reward == completions[0].reward; });
}

std::vector<double> PromptGroup::Advantages() const {
  std::vector<double> advantages(completions.size());
  if (IsFlat()) return advantages;  // Exactly, however the mean rounds.
  const auto count = static_cast<double>(completions.size());
  double mean = 0;
  double variance = 0;
  for (const Completion& c : completions) mean += c.reward / count;
  for (const Completion& c : completions) variance += (c.reward - mean) * (c.reward - mean) / (count - 1);
  std::ranges::transform(completions, advantages.begin(), [&](const Completion& c) {
    return (c.reward - mean) / (std::sqrt(variance) + kLeastDeviation);
  });
  return advantages;
}

bool SharesPrompts(const Config& c) {
  const bool plain =
      Contains("default|llama2|mistral|mixtral|qwen2|qwen3|qwen3_moe|gemma|gemma2|gemma3|olmo3|gpt2|gpt3",
               c.decoder_block) &&
      Contains("global|local_sliding", c.attention_type) && c.engram_layers.empty() && !c.moba;
  // A window is measured along the row.
  const bool sees_all = c.sliding_window_size == 0 || c.sliding_window_size >= c.max_target_length;
  const bool wanted = c.enable_prefix_caching || !c.IsSet("enable_prefix_caching");
  return plain && sees_all && wanted && c.max_target_length <= kLongestSharedRow;
}

int64_t MostRows(const Config& c, int64_t prompt_length, int64_t completion_length) {
  const int64_t before = prompt_length - 1;
  if (!SharesPrompts(c)) {
    const int64_t in_row = c.max_target_length / (before + completion_length);
    return (c.batch_size * c.num_generations + in_row - 1) / in_row;
  }
  const int64_t in_row = (c.max_target_length - before) / completion_length;
  return c.batch_size * ((c.num_generations + in_row - 1) / in_row);
}

// Without the KL term a flat group has no gradient. It is left out, and the others' advantages make up for the smaller
// count. A masked group is left out of that count too.
int64_t PackGroups(const Config& config, std::span<const PromptGroup> groups, Batch& batch) {
  std::vector<const PromptGroup*> kept;
  double all = 0;
  double of_kept = 0;
  for (const PromptGroup& group : groups) {
    if (config.use_agentic_rollout && config.degenerate_group_masking && group.IsFlat()) continue;
    const auto weight = static_cast<double>(WeightOf(config, group));
    all += weight;
    if (config.grpo_beta == 0 && group.IsFlat() && !(kept.empty() && &group == &groups.back())) continue;
    kept.push_back(&group);
    of_kept += weight;
  }
  RowWriter writer(config, batch);
  for (const PromptGroup* group : kept) PackGroup(*group, of_kept / all, SharesPrompts(config), writer);
  return writer.written();
}

}  // namespace weft
