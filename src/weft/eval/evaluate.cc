#include "weft/eval/evaluate.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "weft/base/log.h"
#include "weft/data/corpus.h"
#include "weft/eval/question_files.h"
#include "weft/eval/scorer.h"
#include "weft/eval/spaces.h"
#include "weft/hardware/open.h"
#include "weft/models/checks.h"
#include "weft/pretrained/served.h"

namespace weft {
namespace {

using Requests = std::vector<Request>;

Requests ChoiceRequests(const ChoiceResult& result, const RequestMaker& maker) {
  Requests requests;
  for (const Question& question : result.questions) {
    try {
      for (const std::string& choice : question.choices)
        requests.push_back(maker.Continue(question.prompt, " " + choice));
    } catch (const Error& error) {
      Fail("{}:{}: {}", result.file, question.line, error.what());
    }
  }
  if (const auto full = std::ranges::count(requests, maker.window, &Request::inputs); full > 0) {
    Log("warning: {}: {} of {} choices fill the window of {} tokens, and what comes before it is left out", result.file,
        full, requests.size(), maker.window);
  }
  return requests;
}

// Counts the text into `result`.
Requests TextRequests(const Corpus& corpus, size_t limit, const RequestMaker& maker, TextResult& result) {
  Requests requests;
  std::string document;
  corpus.Read("Reading " + result.file, [&](const Passage& passage) {
    if (std::cmp_equal(result.documents, limit)) return;
    document += RequireText(passage);
    if (!passage.ends_document) return;
    std::ranges::move(maker.Roll(document), std::back_inserter(requests));
    ++result.documents;
    result.words += CountWords(document);
    result.bytes += std::ssize(document);
    document.clear();
  });
  for (const Request& request : requests) result.tokens += request.scored;
  Require(result.tokens > 0, "the tokenizer finds no token in {}", result.file);
  return requests;
}

}  // namespace

EvalResults EvaluateFiles(Config config, const Pretrained& model, size_t limit) {
  if (!config.IsSet("dtype")) config.Choose("dtype", "float32");  // Scores are compared across programs.
  CheckContext(config, config.max_target_length);
  CorpusOptions options{
      config.eval_files, config.eval_data_columns[0], config.text_encoding, {}, config.max_bad_records};
  const Corpus all(options);
  const RequestMaker maker{TokenizerFor(config, model), config.max_target_length, config.add_bos};

  EvalResults results{model.Describe(), config.dtype, config.max_target_length};
  std::vector<Requests> for_texts;
  std::vector<Requests> for_choices;
  for (const DataFile& data : all.files()) {
    const Path& file = data.path;
    const bool may_ask = data.format == FileFormat::kPlainText || data.format == FileFormat::kJson;
    std::vector<Question> questions = may_ask ? ReadQuestions(file, config.text_encoding) : std::vector<Question>();
    if (questions.empty()) {
      options.patterns = {file.string()};
      for_texts.push_back(
          TextRequests(Corpus(options), limit, maker, results.texts.emplace_back(TextResult{file.string()})));
    } else {
      questions.resize(std::min(questions.size(), limit));
      for_choices.push_back(
          ChoiceRequests(results.choices.emplace_back(ChoiceResult{file.string(), std::move(questions)}), maker));
    }
  }

  const NamedArrays weights = LoadScored(config, model);
  config = AsLoaded(config, weights);
  const auto backend = OpenOneDevice(config);
  Log("Evaluating {} in {} with a window of {} tokens, on {}", results.model, results.dtype, results.window,
      backend->Describe());
  if (maker.AddsBos() && !for_texts.empty()) {
    Log("note: as in lm-eval, each document's BOS is scored too, after another BOS. add_bos=false leaves only one");
  }
  for (size_t i = 0; i < for_texts.size(); ++i) {
    const std::vector<double> scores = LogLikelihoods(config, weights, *backend, for_texts[i], results.texts[i].file);
    results.texts[i].log_likelihood = std::accumulate(scores.begin(), scores.end(), 0.0);
  }
  for (size_t i = 0; i < for_choices.size(); ++i) {
    ChoiceResult& result = results.choices[i];
    const std::vector<double> scores = LogLikelihoods(config, weights, *backend, for_choices[i], result.file);
    auto next = scores.begin();
    for (const Question& question : result.questions) {
      result.log_likelihoods.emplace_back(next, next + std::ssize(question.choices));
      next += std::ssize(question.choices);
    }
  }
  return results;
}

}  // namespace weft
