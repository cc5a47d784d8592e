#include "weft/eval/results.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "weft/base/text.h"
#include "weft/report/table.h"

namespace weft {
namespace {

using OrderedJson = nlohmann::ordered_json;

double NatsPer(const TextResult& text, int64_t units) { return -text.log_likelihood / static_cast<double>(units); }
double Perplexity(const TextResult& text, int64_t units) { return std::exp(NatsPer(text, units)); }
double BitsPerByte(const TextResult& text) { return NatsPer(text, text.bytes) / std::numbers::ln2; }

TextResult Total(const std::vector<TextResult>& texts) {
  TextResult total{"total"};
  for (const TextResult& text : texts) {
    total.documents += text.documents;
    total.tokens += text.tokens;
    total.words += text.words;
    total.bytes += text.bytes;
    total.log_likelihood += text.log_likelihood;
  }
  return total;
}

struct Accuracy {
  double mean;
  double standard_error;  // NaN for one item.
};

// The likeliest choice is picked, and the first of equals. `normalized`, it is the likeliest by the character.
Accuracy AccuracyOf(const ChoiceResult& result, bool normalized) {
  double right = 0;
  for (size_t i = 0; i < result.questions.size(); ++i) {
    const Question& question = result.questions[i];
    const auto score = [&](size_t choice) {
      const size_t length = normalized ? CountCharacters(question.choices[choice]) : 1;
      return result.log_likelihoods[i][choice] / static_cast<double>(length);
    };
    size_t best = 0;
    for (size_t choice = 1; choice < question.choices.size(); ++choice) {
      if (score(choice) > score(best)) best = choice;
    }
    if (best == question.answer) ++right;
  }
  const auto count = static_cast<double>(result.questions.size());
  const double mean = right / count;
  return {mean, std::sqrt(mean * (1 - mean) / (count - 1))};
}

std::string Cell(double value) {
  if (std::isnan(value)) return "-";
  return value < 1e7 ? fmt::format("{:.4f}", value) : fmt::format("{:.4e}", value);
}

std::string TextTable(std::vector<TextResult> texts) {
  if (texts.size() > 1) texts.push_back(Total(texts));
  TableRows rows{{"text", "documents", "tokens", "loss", "perplexity", "word_perplexity", "bits_per_byte"}};
  for (const TextResult& text : texts) {
    rows.push_back({text.file, WithCommas(text.documents), WithCommas(text.tokens), Cell(NatsPer(text, text.tokens)),
                    Cell(Perplexity(text, text.tokens)), Cell(Perplexity(text, text.words)), Cell(BitsPerByte(text))});
  }
  return FormatTable(rows, 1);
}

std::string ChoiceTable(const std::vector<ChoiceResult>& results) {
  TableRows rows{{"multiple choice", "items", "acc", "stderr", "acc_norm", "stderr"}};
  for (const ChoiceResult& result : results) {
    const Accuracy plain = AccuracyOf(result, false);
    const Accuracy normalized = AccuracyOf(result, true);
    rows.push_back({result.file, WithCommas(std::ssize(result.questions)), Cell(plain.mean), Cell(plain.standard_error),
                    Cell(normalized.mean), Cell(normalized.standard_error)});
  }
  return FormatTable(rows, 1);
}

OrderedJson TextJson(const TextResult& text) {
  return {{"file", text.file},
          {"documents", text.documents},
          {"tokens", text.tokens},
          {"words", text.words},
          {"bytes", text.bytes},
          {"log_likelihood", text.log_likelihood},
          {"loss", NatsPer(text, text.tokens)},
          {"perplexity", Perplexity(text, text.tokens)},
          {"word_perplexity", Perplexity(text, text.words)},
          {"byte_perplexity", Perplexity(text, text.bytes)},
          {"bits_per_byte", BitsPerByte(text)}};
}

OrderedJson ChoiceJson(const ChoiceResult& result) {
  const Accuracy plain = AccuracyOf(result, false);
  const Accuracy normalized = AccuracyOf(result, true);
  return {{"file", result.file},
          {"items", result.questions.size()},
          {"acc", plain.mean},
          {"acc_stderr", plain.standard_error},
          {"acc_norm", normalized.mean},
          {"acc_norm_stderr", normalized.standard_error},
          {"log_likelihoods", result.log_likelihoods}};
}

}  // namespace

std::string ToTables(const EvalResults& results) {
  const std::string texts = results.texts.empty() ? "" : TextTable(results.texts);
  return results.choices.empty() ? texts : texts + (texts.empty() ? "" : "\n") + ChoiceTable(results.choices);
}

std::string ToJson(const EvalResults& results) {
  OrderedJson json{{"model", results.model}, {"dtype", results.dtype}, {"window", results.window}};
  json["text"] = OrderedJson::array();
  for (const TextResult& text : results.texts) json["text"].push_back(TextJson(text));
  if (!results.texts.empty()) json["text_total"] = TextJson(Total(results.texts));
  json["multiple_choice"] = OrderedJson::array();
  for (const ChoiceResult& result : results.choices) json["multiple_choice"].push_back(ChoiceJson(result));
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace) + '\n';  // A file's name need not be UTF-8.
}

}  // namespace weft
