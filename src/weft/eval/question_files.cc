#include "weft/eval/question_files.h"

#include <algorithm>
#include <sstream>

#include "weft/base/error.h"
#include "weft/data/formats/text_window.h"
#include "weft/eval/hellaswag.h"
#include "weft/eval/records.h"
#include "weft/eval/spaces.h"

namespace weft {
namespace {

constexpr size_t kEndings = 4;
constexpr size_t kItemLines = 2 + kEndings;
constexpr std::string_view kItemForm = "An item is six lines: the context, a label from 0 to 3, and four endings";

bool IsLabel(std::string_view line) {
  line = Trim(line);
  return line.size() == 1 && line[0] >= '0' && line[0] <= '3';
}

// The first lines that are not blank. Several are judged, so that a fault in one cannot pass the file off as text.
std::vector<std::string> FirstLines(const Path& file, std::string_view encoding) {
  TextWindow head(file, encoding, TextReader::Faults::kMark);
  head.Widen();
  std::istringstream stream{std::string(head.window())};
  std::vector<std::string> lines;
  for (std::string line; lines.size() < 10 * kItemLines && std::getline(stream, line);) {
    if (!Trim(line).empty()) lines.push_back(line);
  }
  return lines;
}

// About one line in six is a label.
bool IsSixLineForm(const std::vector<std::string>& lines) {
  const size_t labels = std::ranges::count_if(lines, IsLabel);
  return lines.size() >= kItemLines && 9 * labels >= lines.size() && 4 * labels <= lines.size();
}

// `place` counts the lines of an item from 0.
void AddItemLine(std::string_view line, size_t place, Question& question) {
  Require(IsLabel(line) == (place == 1), "expected {}. {}",
          place == 0 ? "a context" : (place == 1 ? "a label" : "an ending"), kItemForm);
  if (place == 0) question.prompt = HellaSwagPrompt(Trim(line));
  if (place == 1) question.answer = Trim(line)[0] - '0';
  if (place > 1) question.choices.push_back(CleanHellaSwag(line));
}

}  // namespace

std::vector<Question> ReadQuestions(const Path& file, std::string_view encoding) {
  const std::vector<std::string> head = FirstLines(file, encoding);
  const bool records = std::ranges::any_of(head, IsQuestionRecord);
  if (!records && !IsSixLineForm(head)) return {};

  std::vector<Question> questions;
  size_t lines = 0;
  TextWindow text(file, encoding);
  ReadLines(text, [&](std::string_view line, int64_t number) {
    try {
      const size_t place = records ? 0 : lines++ % kItemLines;
      if (place == 0) questions.emplace_back(records ? ParseQuestionRecord(line) : Question()).line = number;
      if (!records) AddItemLine(line, place, questions.back());
    } catch (const Error& error) {
      Fail("{}:{}: {}", file.string(), number, error.what());
    }
  });
  for (const Question& question : questions) {
    const std::string place = fmt::format("{}:{}", file.string(), question.line);
    Require(records || question.choices.size() == kEndings, "{}: the file ends within this item. {}", place, kItemForm);
    Require(question.choices.size() >= 2, "{}: an item needs at least two choices", place);
    Require(std::ranges::none_of(question.choices, &std::string::empty), "{}: a choice is empty", place);
  }
  return questions;
}

}  // namespace weft
