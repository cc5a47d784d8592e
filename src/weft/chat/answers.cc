#include "weft/chat/answers.h"

#include <algorithm>
#include <map>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/chat/messages.h"
#include "weft/jinja/json.h"
#include "weft/jinja/strings.h"
#include "weft/tokenizer/added_tokens.h"

namespace weft {
namespace {

using jinja::List;
using jinja::Rendering;
using jinja::Value;
using Span = Rendering::Span;

constexpr std::string_view kMark = "\uE000";  // Private, so no template writes it.
constexpr std::string_view kAdvice =
    "Give a template that has {% generation %} tags around the answers with chat_template_path, or set "
    "sft_train_on_completion_only=false";

Rendering Render(const ChatTemplate& chat, const List& messages, Conversation rest, bool add_generation_prompt) {
  rest.messages = jinja::ToJson(Value(messages));
  rest.add_generation_prompt = add_generation_prompt;
  return chat.Render(rest);
}

std::string_view TurnOf(const Rendering& rendering, size_t message) {
  const Span turn = rendering.turns[message];
  return std::string_view(rendering.text).substr(turn.begin, turn.end - turn.begin);
}

// Comparing the texts of shorter conversations would not do: many templates write a turn otherwise once it is not the
// last. So the turns are those of the one rendering, and only their headers are worked out.
class AnswerFinder {
 public:
  AnswerFinder(const ChatTemplate& chat, const List& messages, const Conversation& rest)
      : chat_(chat), messages_(messages), rest_(rest), whole_(Render(chat, messages, rest, false)) {}

  MarkedText Find(const std::vector<bool>& wanted) {
    MarkedText marked;
    if (!whole_.generated.empty()) {
      marked.scored = Tagged(wanted);
    } else {
      for (size_t i = 0; i < messages_.size(); ++i) {
        if (wanted[i]) marked.scored.push_back(AnswerOf(i));
      }
    }
    std::ranges::sort(marked.scored, {}, &Span::begin);
    marked.text = whole_.text;
    return marked;
  }

 private:
  std::vector<Span> Tagged(const std::vector<bool>& wanted) const {
    std::vector<Span> spans = whole_.generated;
    for (size_t i = 0; i < messages_.size(); ++i) {
      if (wanted[i] || RoleOf(messages_[i]) != "assistant") continue;
      RequireTurn(i);
      const Span turn = whole_.turns[i];
      std::erase_if(spans, [&](const Span& span) { return span.begin >= turn.begin && span.begin < turn.end; });
    }
    return spans;
  }

  void RequireTurn(size_t i) const {
    Require(!TurnOf(whole_, i).empty(), "no loop of the chat template writes messages[{}], so its place is unknown. {}",
            i, kAdvice);
  }

  Span AnswerOf(size_t i) {
    RequireTurn(i);
    const bool last = i + 1 == messages_.size();
    Require(last || RoleOf(messages_[i + 1]) != "tool" || !TurnOf(whole_, i + 1).empty(),
            "the chat template gives the tool's result in messages[{}] no turn of its own. {}", i + 1, kAdvice);
    const std::string& prompt = GenerationPrompt(i);
    Span answer = whole_.turns[i];
    answer.begin += TurnOf(whole_, i).starts_with(prompt) ? prompt.size() : OddHeader(i, prompt);
    // Some templates end the last answer after their loop, and some always begin another.
    if (last && (prompt.empty() || !whole_.text.ends_with(prompt))) answer.end = whole_.text.size();
    return answer;
  }

  // What the template would have put before this answer for the model to go on from. It may depend on who spoke last.
  const std::string& GenerationPrompt(size_t i) {
    const bool after_tool = i > 0 && RoleOf(messages_[i - 1]) == "tool" && !TurnOf(whole_, i - 1).empty();
    if (const auto known = prompts_.find(after_tool); known != prompts_.end()) return known->second;
    const Rendering asked = after_tool ? Render(chat_, List(messages_.begin(), messages_.begin() + i), rest_, true)
                                       : Render(chat_, {Message("user", kMark)}, {.variables = rest_.variables}, true);
    Require(asked.turns.back().end > 0, "no loop of the chat template writes the user's message. {}", kAdvice);
    return prompts_[after_tool] = asked.text.substr(asked.turns.back().end);
  }

  // The length of a header that has only the start of the generation prompt, or has more before it, such as BOS. With
  // a mark for each answer's words, none of those can be taken for part of it.
  size_t OddHeader(size_t i, std::string_view prompt) {
    if (!hollow_) {
      List hollow;
      for (const Value& message : messages_) {
        jinja::Entries fields = message.entries();
        if (RoleOf(message) == "assistant" && IsTrue(FieldOf(message, "content"))) Assign(fields, "content", kMark);
        hollow.emplace_back(fields);
      }
      hollow_ = Render(chat_, hollow, rest_, false);
    }
    std::string_view lead = TurnOf(*hollow_, i);
    lead = lead.substr(0, lead.find(kMark));
    while (lead.find(prompt) == lead.npos) prompt.remove_suffix(1);
    const std::string_view header = lead.substr(0, lead.find(prompt) + prompt.size());
    return std::ranges::mismatch(header, TurnOf(whole_, i)).in1 - header.begin();
  }

  const ChatTemplate& chat_;
  const List& messages_;
  const Conversation& rest_;
  Rendering whole_;
  std::optional<Rendering> hollow_;
  std::map<bool, std::string> prompts_;
};

// Finds the tokens at places of a text, from left to right. A tokenizer keeps no offsets, and may change the text, so
// each is found by encoding up to it, from the last safe cut.
class TokenFinder {
 public:
  TokenFinder(const Tokenizer& tokenizer, std::string_view text, std::span<const int32_t> ids)
      : tokenizer_(tokenizer), text_(text), ids_(ids) {}

  // How many tokens end by `place`, and how many begin before it.
  std::pair<size_t, size_t> Before(size_t place) {
    if (place == text_.size()) return {ids_.size(), ids_.size()};
    if (const size_t cut = tokenizer_.SafeCut(text_.substr(cut_, place - cut_)); cut > 0) {
      count_ += EncodeUpTo(cut_ + cut).size();
      cut_ += cut;
    }
    while (place > cut_ && IsUtf8Continuation(text_[place])) --place;
    const std::vector<int32_t> part = EncodeUpTo(place);
    const auto [own, in_whole] = std::ranges::mismatch(part, ids_.subspan(std::min(count_, ids_.size())));
    const size_t ended = in_whole - ids_.begin();
    return {ended, std::min(ended + (own == part.end() ? 0 : 1), ids_.size())};
  }

 private:
  std::vector<int32_t> EncodeUpTo(size_t place) const {
    return tokenizer_.Encode(text_.substr(cut_, place - cut_), cut_ == 0 ? Place::kStart : Place::kMidText);
  }

  const Tokenizer& tokenizer_;
  std::string_view text_;
  std::span<const int32_t> ids_;
  size_t cut_ = 0, count_ = 0;  // The bytes and the tokens that are behind.
};

}  // namespace

MarkedText MarkAnswers(const ChatTemplate& chat, const List& messages, const std::vector<bool>& wanted,
                       const Conversation& rest) {
  return AnswerFinder(chat, messages, rest).Find(wanted);
}

MarkedTokens EncodeMarked(const Tokenizer& tokenizer, const MarkedText& marked) {
  MarkedTokens tokens{tokenizer.Encode(marked.text)};
  tokens.scored.resize(tokens.ids.size());
  TokenFinder finder(tokenizer, marked.text, tokens.ids);
  size_t done = 0;
  for (const Span& span : marked.scored) {
    if (span.end <= std::max(span.begin, done)) continue;
    const size_t first = finder.Before(std::max(span.begin, done)).first;
    for (size_t i = first, end = finder.Before(span.end).second; i < end; ++i) tokens.scored[i] = true;
    done = span.end;
  }
  return tokens;
}

std::optional<int32_t> EndOfTurn(const ChatTemplate& chat, const Tokenizer& tokenizer) {
  const std::string text = Render(chat, {Message("user", "Hello"), Message("assistant", kMark)}, {}, false).text;
  for (const int32_t id : tokenizer.Encode(text.substr(std::min(text.rfind(kMark), text.size())), Place::kMidText)) {
    const bool added = std::ranges::count(tokenizer.added(), id, &AddedToken::id) > 0;
    if (added && !jinja::Strip(tokenizer.Bytes(id)).empty()) return id;
  }
  return std::nullopt;
}

}  // namespace weft
