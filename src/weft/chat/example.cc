#include "weft/chat/example.h"

#include <algorithm>
#include <map>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/chat/messages.h"
#include "weft/config/words.h"
#include "weft/jinja/json.h"
#include "weft/jinja/strings.h"

namespace weft {
namespace {

using jinja::List;
using jinja::Value;

// The columns of one form of record. Each has its names as "a|b", and is empty if the form lacks it.
struct Form {
  std::string_view prompt, answer, rejected;
};

// The first that a record has is taken. One that comes with the ids of its tokens is taken as those.
constexpr std::string_view kConversation = "messages|conversations|conversation";
constexpr std::string_view kIds = "input_ids";
constexpr Form kForms[] = {
    {"", kConversation},
    {"instruction", "output|response"},
    {"prompt", "completion|response"},
    {"question", "answer|response"},
};
constexpr Form kPairForms[] = {
    {"prompt|conversations|question|instruction|input|messages", "chosen", "rejected"},
    {"", "chosen", "rejected"},
};

// The answer of a record that has media and none of those forms.
constexpr std::string_view kCaption = "text|caption|captions";

// Text in these columns is what a user says. In others it is the very text that the model continues.
constexpr std::string_view kAskingColumns = "instruction|question";

bool IsBlank(const Value& value) {
  return value.is(Value::kString) ? jinja::Strip(value.text()).empty() : !IsTrue(value);
}

// A CSV file has its lists as text.
bool HoldsMessages(const Value& value) {
  if (!value.is(Value::kString)) return value.is(Value::kList, Value::kDict);
  const std::string_view text = jinja::Strip(value.text());
  return text.starts_with("[{\"") && text.ends_with("}]") &&
         (text.find("\"role\":") != text.npos || text.find("\"from\":") != text.npos);
}

bool ListsTexts(const Value& value) {
  return value.is(Value::kList) && IsTrue(value) && value.items()[0].is(Value::kString);
}

// What two answers share is their prompt, less a space that belongs to the next word.
void TakeSharedText(Example& example) {
  const std::string a = example.answers[0].text(), b = example.answers[1].text();
  size_t shared = std::ranges::mismatch(a, b).in1 - a.begin();
  while (shared > 0 && shared < a.size() && IsUtf8Continuation(a[shared])) --shared;
  if (shared > 0 && a[shared - 1] == ' ') --shared;
  example.prompt = a.substr(0, shared);
  example.answers = {a.substr(shared), b.substr(shared)};
}

void TakeSharedMessages(Example& example) {
  const List a = example.answers[0].items(), b = example.answers[1].items();
  const auto [in_a, in_b] = std::ranges::mismatch(a, b, jinja::Equal);
  example.prompt = Value(List(a.begin(), in_a));
  example.answers = {Value(List(in_a, a.end())), Value(List(in_b, b.end()))};
}

class RecordReader {
 public:
  RecordReader(std::string_view record, const ExampleOptions& options)
      : record_(jinja::FromJson(record, "the record")), options_(options) {}

  bool IsDocument() const {
    if (!record_.is(Value::kDict)) return record_.is(Value::kString);
    if (options_.columns.empty()) return !FindForm() && !HasIds() && Has("text");
    const Value value = Column(options_.columns[0]);
    const bool ids = value.is(Value::kList) && IsTrue(value) && value.items()[0].is_number();
    return options_.columns.size() == 1 && (ids || (value.is(Value::kString) && !HoldsMessages(value)));
  }

  List MediaIn(const Strings& columns) const {
    List items;
    for (const std::string& name : columns)
      std::ranges::move(MediaInCell(Column(name), name), std::back_inserter(items));
    return items;
  }

  Example Read() {
    Require(record_.is(Value::kDict), "a record must be a JSON object, and this is {}", record_.type_name());
    const MediaLists media{MediaIn(options_.media[0].names), MediaIn(options_.media[1].names)};
    if (HasIds()) return FromIds(media);
    std::optional<Form> form = media[0].empty() && media[1].empty() ? std::nullopt : AskForCaption();
    const bool asks = options_.as_vision_sft && (form || options_.columns.size() == 2);
    if (!form) form = FindForm();
    if (!form) FailForLackOfColumns();
    // Data sets of pictures list several right answers, and MaxText takes the first.
    if (const Value all = Column(form->answer); !options_.media[0].names.empty() && ListsTexts(all)) {
      Assign(record_.entries(), form->answer, all.items()[0]);
    }
    Example example = FromColumns(*form, asks);
    for (size_t kind = 0; kind < media.size(); ++kind) example.media[kind] = InOrder(*form, kind, media[kind]);
    if (!options_.pairs) example.answers.resize(1);
    // KTO's data has bad answers too.
    if (Column("label").is(Value::kBool) && !IsTrue(Column("label"))) example.answers.clear();
    example.tools = ReadTools(Column("tools"));
    if (const Value variables = Column("chat_template_kwargs"); IsTrue(variables)) {
      example.variables = variables.is(Value::kString) ? variables.text() : jinja::ToJson(variables);
    }
    return example;
  }

 private:
  // `a.b` is the field b of the column a.
  static Value Within(const Value& object, std::string_view name) {
    Value field = FieldOf(object, name);
    const size_t dot = name.find('.');
    if (!field.is(Value::kNone) || dot == name.npos) return field;
    return Within(FieldOf(object, name.substr(0, dot)), name.substr(dot + 1));
  }
  Value Column(std::string_view name) const { return name.empty() ? Value() : Within(record_, name); }
  bool Has(std::string_view name) const { return !Column(name).is(Value::kNone); }

  bool HasIds() const { return !options_.pairs && options_.columns.empty() && Has(kIds); }

  // The form with the one name that the record has for each column.
  std::optional<Form> Match(Form form) const {
    for (std::string_view* names : {&form.prompt, &form.answer, &form.rejected}) {
      if (names->empty()) continue;
      const std::vector<std::string_view> choices = Words(*names);
      const auto found = std::ranges::find_if(choices, [&](std::string_view name) { return Has(name); });
      if (found == choices.end()) return std::nullopt;
      *names = *found;
    }
    return form;
  }

  std::optional<Form> FindForm() const {
    const Strings& named = options_.columns;
    if (named.size() == 1) return options_.pairs ? std::nullopt : Match({"", named[0]});
    // MaxText's dpo.yml names these two, and a file that has a prompt besides must not lose it.
    if (jinja::Join(named, "\n") == "chosen\nrejected") return Match(kPairForms[Has("prompt") ? 0 : 1]);
    if (named.size() == 2) {
      return Match(options_.pairs ? Form{"", named[0], named[1]} : Form{named[0], named[1]});
    }
    if (named.size() == 3) {
      const bool alpaca = !options_.pairs && named[0] == "instruction" && named[1] == "input";
      return Match(alpaca ? Form{named[0], named[2]} : Form{named[0], named[1], named[2]});
    }
    std::optional<Form> found;
    // In a pair, a conversation is only the prompt, unless it has its answer.
    const bool prompts_only = Match(kPairForms[1]) && !Has("messages");
    for (const Form& form : kForms) {
      if (!found && !options_.pairs && !prompts_only) found = Match(form);
    }
    for (const Form& form : kPairForms) {
      if (!found) found = Match(form);
    }
    return found;
  }

  // Gives a record that has only an answer the default prompt.
  std::optional<Form> AskForCaption() {
    const Strings& named = options_.columns;
    if (options_.pairs || named.size() > 2 || (named.size() != 1 && FindForm())) return std::nullopt;
    std::optional<Form> form = Match({"", named.empty() ? kCaption : std::string_view(named.back())});
    if (!form || (HoldsMessages(Column(form->answer)) && !ListsTexts(Column(form->answer)))) return std::nullopt;
    form->prompt = "default_prompt";
    Assign(record_.entries(), form->prompt, options_.default_prompt);
    return form;
  }

  // A part of a message that holds nothing takes the columns' next item, and those that are left come last.
  List InOrder(const Form& form, size_t kind, const List& of_columns) {
    List items;
    auto next = of_columns.begin();
    for (const std::string_view name : {form.prompt, form.answer}) {
      for (const Value& part : parts_[name][kind]) {
        items.push_back(part.is(Value::kNone) && next != of_columns.end() ? *next++ : part);
      }
    }
    items.insert(items.end(), next, of_columns.end());
    return items;
  }

  [[noreturn]] void FailForLackOfColumns() const {
    constexpr size_t kMostShown = 20;
    Strings names;
    for (const auto& [name, value] : record_.entries()) {
      if (names.size() < kMostShown && !value.is(Value::kNone)) names.push_back(fmt::format("{:.80?}", name.text()));
    }
    const std::string wanted = !options_.columns.empty() && (!options_.pairs || options_.columns.size() > 1)
                                   ? jinja::Join(options_.columns, " and ")
                               : options_.pairs
                                   ? "chosen and rejected, as DPO trains on pairs"
                                   : "messages, conversations, prompt and completion, instruction and output, or "
                                     "question and answer";
    Fail("the record has [{}], and needs {}. train_data_columns and eval_data_columns name other columns",
         jinja::Join(names, ", "), wanted);
  }

  std::string Text(std::string_view name) const {
    const Value value = Column(name);
    if (value.is(Value::kNone)) return "";
    Require(value.is(Value::kString) || value.is_number(), "{} must be text, and is {}", name, value.type_name());
    return value.is_number() ? jinja::ToJson(value) : value.text();
  }

  // Alpaca keeps the matter of a task apart from its instruction.
  std::string Question(std::string_view name) const {
    const std::string_view matter = IsBlank(Column("input")) ? "context" : "input";
    const bool has_matter = Lower(name) == "instruction" && !IsBlank(Column(matter));
    return has_matter ? Text(name) + "\n\n" + Text(matter) : Text(name);
  }

  List Messages(std::string_view name, std::string_view role) {
    const Value cell = Column(name);
    if (!HoldsMessages(cell) && !Contains(kConversation, name)) return {Message(role, Question(name))};
    const Value given = cell.is(Value::kString) ? jinja::FromJson(cell.text(), name) : cell;
    return ReadMessages(WithPlaceholders(given, options_.media, parts_[name]), name);
  }

  // The system message and Alpaca's earlier rounds, unless the messages begin with one of their own.
  List Preamble(const List& messages) const {
    List preamble;
    if (!messages.empty() && RoleOf(messages[0]) == "system") return preamble;
    if (!IsBlank(Column("system"))) preamble.push_back(Message("system", Text("system")));
    for (const Value& round : Column("history").is(Value::kList) ? Column("history").items() : List()) {
      const auto is_text = [](const Value& part) { return part.is(Value::kString); };
      Require(round.is(Value::kList) && round.items().size() == 2 && std::ranges::all_of(round.items(), is_text),
              "history must be a list of rounds, each a list of a question and its answer");
      preamble.insert(preamble.end(), {Message("user", round.items()[0]), Message("assistant", round.items()[1])});
    }
    return preamble;
  }

  Example FromColumns(const Form& form, bool asks) {
    std::vector<std::string_view> answers{form.answer, form.rejected};
    if (form.rejected.empty()) answers.pop_back();
    Example example{.form = jinja::Join(Strings(answers.begin(), answers.end()), " and ")};
    if (!form.prompt.empty())
      example.form = fmt::format("{}{}{}", form.prompt, answers.size() > 1 ? ", " : " and ", example.form);

    const bool answers_are_text = !HoldsMessages(Column(form.answer)) && (!form.prompt.empty() || answers.size() > 1);
    asks = asks || options_.always_chat || !IsBlank(Column("system")) || Contains(kAskingColumns, Lower(form.prompt));
    if (answers_are_text && !asks && !HoldsMessages(Column(form.prompt))) {
      const std::string prompt = Text(form.prompt);
      const bool repeated =
          answers.size() > 1 && Text(answers[0]).starts_with(prompt) && Text(answers[1]).starts_with(prompt);
      example.prompt = prompt;
      for (const std::string_view name : answers)
        example.answers.emplace_back(Text(name).substr(repeated ? prompt.size() : 0));
      if (form.prompt.empty()) TakeSharedText(example);
      return example;
    }
    Require(!answers_are_text || !form.prompt.empty(),
            "{} are texts that hold their own prompt, which cannot be made messages. Unset use_chat_template",
            example.form);
    for (const std::string_view name : answers) example.answers.emplace_back(Messages(name, "assistant"));
    // Some data sets have the prompt in a column, and again at the start of each answer.
    const List& first = example.answers[0].items();
    const bool within = form.prompt.empty() || (!first.empty() && Contains("system|user", RoleOf(first[0])));
    example.prompt = Value(within ? List() : Messages(form.prompt, "user"));
    if (within && answers.size() > 1) TakeSharedMessages(example);
    List prompt = Preamble(IsTrue(example.prompt) ? example.prompt.items() : example.answers[0].items());
    prompt.insert(prompt.end(), example.prompt.items().begin(), example.prompt.items().end());
    example.prompt = Value(prompt);
    return example;
  }

  List Numbers(std::string_view name) const {
    const Value list = Column(name);
    const auto is_whole = [](const Value& item) { return item.is(Value::kInt, Value::kBool); };
    Require(list.is(Value::kList) && std::ranges::all_of(list.items(), is_whole), "{} must be a list of whole numbers",
            name);
    return list.items();
  }

  // As TRL takes them.
  Example FromIds(const MediaLists& media) const {
    Example example{.media = media, .form = std::string(kIds)};
    for (const Value& id : Numbers(kIds)) {
      Require(id.integer() >= 0 && id.integer() < INT32_MAX, "{} has {}, which is no token", kIds, id.integer());
      example.ids.push_back(static_cast<int32_t>(id.integer()));
    }
    example.scored.assign(example.ids.size(), true);
    for (const std::string_view name : {"labels", "completion_mask", "assistant_masks"}) {
      if (!Has(name)) continue;
      example.form += fmt::format(" and {}", name);
      const List marks = Numbers(name);
      Require(marks.size() == example.ids.size(), "{} has {} items, and {} has {}", name, marks.size(), kIds,
              example.ids.size());
      for (size_t i = 0; i < marks.size(); ++i) {
        const int64_t mark = marks[i].integer();
        const bool left_out = mark == (name == "labels" ? -100 : 0);
        Require(left_out || mark == (name == "labels" ? example.ids[i] : 1),
                "{}[{}] is {}. A label is its token or -100, and a mask is 1 or 0", name, i, mark);
        if (left_out) example.scored[i] = false;
      }
    }
    return example;
  }

  Value record_;
  const ExampleOptions& options_;
  std::map<std::string_view, MediaLists> parts_;  // What the messages of each column hold.
};

}  // namespace

Example ReadExample(std::string_view record, const ExampleOptions& options) {
  return RecordReader(options.format ? options.format->Apply(record) : record, options).Read();
}

bool IsDocument(std::string_view record, const ExampleOptions& options) {
  return !options.format && RecordReader(record, options).IsDocument();
}

bool HasMediaIn(std::string_view record, const Strings& columns) try {
  return !RecordReader(record, {}).MediaIn(columns).empty();
} catch (const Error&) {
  return false;
}

}  // namespace weft
