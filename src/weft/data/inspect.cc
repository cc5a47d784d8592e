#include "weft/data/inspect.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

#include "weft/base/log.h"

namespace weft {
namespace {

using Object = nlohmann::ordered_json;
using Lengths = std::map<int64_t, int64_t>;

double Ratio(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

std::vector<double> Shares(const RowBatches& data) {
  double sum = 0;
  for (const RowSource& source : data.sources()) sum += source.weight;
  std::vector<double> shares(data.sources().size());
  std::ranges::transform(data.sources(), shares.begin(), [&](const RowSource& source) { return source.weight / sum; });
  return shares;
}

// The sources as one.
RowFacts Total(const RowBatches& data) {
  RowFacts total{.documents = 0, .noun = data.sources()[0].rows->facts().noun};
  for (const RowSource& source : data.sources()) {
    const RowFacts& facts = source.rows->facts();
    for (const auto count : {&RowFacts::rows, &RowFacts::tokens, &RowFacts::targets, &RowFacts::long_documents,
                             &RowFacts::dropped_tokens, &RowFacts::scored, &RowFacts::useless}) {
      total.*count += facts.*count;
    }
    for (size_t kind = 0; kind < total.attachments.size(); ++kind) {
      total.attachments[kind] += facts.attachments[kind];
    }
    total.documents =
        total.documents && facts.documents ? std::optional(*total.documents + *facts.documents) : std::nullopt;
  }
  total.most_pieces = data.MostPieces();
  return total;
}

// Empty if there are none.
std::string DescribeAttachments(const RowFacts& facts) {
  std::vector<std::string> kinds;
  for (const auto& [kind, noun, pieces] : {std::tuple(0, "image", "patches"), std::tuple(1, "sound", "chunks")}) {
    if (facts.attachments[kind] == 0) continue;
    kinds.push_back(fmt::format("{}, with up to {} {} in a row", Counted(facts.attachments[kind], noun),
                                facts.most_pieces[kind], pieces));
  }
  return fmt::to_string(fmt::join(kinds, "; "));
}

// Of the documents' lengths, by name. Empty if they are not known.
std::vector<std::pair<std::string, int64_t>> Quantiles(const RowBatches& data) {
  Lengths lengths;
  int64_t documents = 0;
  for (const RowSource& source : data.sources()) {
    for (const auto& [length, count] : source.rows->DocumentLengths()) {
      lengths[length] += count;
      documents += count;
    }
  }
  if (lengths.empty()) return {};
  std::vector<std::pair<std::string, int64_t>> quantiles;
  for (const auto& [name, percent] : {std::pair("min", 0), {"median", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}}) {
    auto length = lengths.begin();
    for (int64_t seen = length->second; 100 * seen < percent * documents; seen += length->second) ++length;
    quantiles.emplace_back(name, length->first);
  }
  return quantiles;
}

// Tokens on end that the loss either counts as targets or does not.
struct Stretch {
  bool scored;
  std::vector<int32_t> ids;
  std::string text;
};
using SegmentView = std::vector<Stretch>;

// An image is hundreds of one token, so `shortens` shows a run of it once, with its length.
void Decode(SegmentView& segment, const Tokenizer& tokenizer, bool shortens) {
  constexpr int64_t kShortestRun = 4;
  StreamDecoder decoder(tokenizer, Place::kMidText);
  for (Stretch& stretch : segment) {
    for (auto at = stretch.ids.begin(); at != stretch.ids.end();) {
      const int32_t id = *at;
      stretch.text += id < tokenizer.size() ? decoder.Push(id) : fmt::format("<{}>", id);
      const int64_t run = std::find_if(at, stretch.ids.end(), [&](int32_t other) { return other != id; }) - at;
      const bool shortened = shortens && !stretch.scored && run >= kShortestRun;
      if (shortened) stretch.text += fmt::format("×{}", run);
      at += shortened ? run : 1;
    }
  }
  segment.back().text += decoder.Finish();
}

// Each segment is its first input and then its targets.
std::vector<SegmentView> ViewRow(const DataReport& report, int64_t row) {
  const Batch& batch = report.sample;
  const int64_t length = batch.inputs.shape()[1];
  std::vector<SegmentView> segments;
  for (int64_t at = row * length; at < (row + 1) * length && batch.segments.ints()[at] > 0; ++at) {
    if (batch.positions.ints()[at] == 0) segments.push_back({{false, {batch.inputs.ints()[at]}}});
    const bool scored = batch.scored.ints()[at] != 0;
    if (!scored && at + 1 == (row + 1) * length && batch.targets.ints()[at] == 0)
      break;  // That target is only a filler.
    if (segments.back().back().scored != scored) segments.back().push_back({scored});
    segments.back().back().ids.push_back(batch.targets.ints()[at]);
  }
  if (report.tokenizer) {
    for (SegmentView& segment : segments) Decode(segment, *report.tokenizer, report.data.MostPieces() != ByKind{});
  }
  return segments;
}

// Rows past the end of the data are left out.
int64_t RowsToShow(const DataReport& report) {
  int64_t rows = 0;
  while (rows < report.sample_rows && report.sample.segments.Rows(rows, rows + 1).ints()[0] > 0) ++rows;
  return rows;
}

std::string RowText(const DataReport& report, int64_t row) {
  const auto count = [&](const Array& array, int32_t value) {
    return std::ranges::count(array.Rows(row, row + 1).ints(), value);
  };
  const std::vector<SegmentView> segments = ViewRow(report, row);
  std::string text =
      fmt::format("\nRow {}: {}, {} scored, {} of padding\n", row, Counted(std::ssize(segments), "segment"),
                  Counted(count(report.sample.scored, 1), "target"), count(report.sample.segments, 0));
  for (size_t i = 0; i < segments.size(); ++i) {
    text += fmt::format("{:3}.", i + 1);
    for (const Stretch& stretch : segments[i]) {
      const std::string shown =
          report.tokenizer ? fmt::format("{:?}", stretch.text) : fmt::format("{}", fmt::join(stretch.ids, " "));
      text += stretch.scored ? " " + shown : " [" + shown + "]";
    }
    text += '\n';
  }
  return text;
}

Object RowJson(const DataReport& report, int64_t row) {
  Object json;
  for (const auto& [name, array] : {std::pair("inputs", &Batch::inputs),
                                    {"targets", &Batch::targets},
                                    {"positions", &Batch::positions},
                                    {"segments", &Batch::segments},
                                    {"scored", &Batch::scored}}) {
    const Array values = (report.sample.*array).Rows(row, row + 1);
    json[name] = std::vector(values.ints().begin(), values.ints().end());
  }
  if (!report.tokenizer) return json;
  for (const SegmentView& segment : ViewRow(report, row)) {
    std::string text;
    for (const Stretch& stretch : segment) text += stretch.text;
    json["texts"].push_back(text);
  }
  return json;
}

Object FactsJson(const RowFacts& facts, int64_t length) {
  return {{"documents", facts.documents ? Object(*facts.documents) : Object()},
          {"tokens", facts.tokens},
          {"rows", facts.rows},
          {"packing_efficiency", Ratio(facts.targets, facts.rows * length)},
          {"long_documents", facts.long_documents},
          {"dropped_tokens", facts.dropped_tokens},
          {"scored_tokens", facts.scored > 0 ? facts.scored : facts.targets},
          {"left_out_examples", facts.useless},
          {"images", facts.attachments[0]},
          {"sounds", facts.attachments[1]},
          {"image_patches_per_row", facts.most_pieces[0]},
          {"audio_chunks_per_row", facts.most_pieces[1]}};
}

}  // namespace

std::vector<std::string> SummarizeData(const RowBatches& data, int64_t length) {
  const std::vector<int64_t> taken = data.mixture().Counts(data.RowsIn(1));
  const std::vector<double> shares = Shares(data);
  std::vector<std::string> lines;
  for (const RowSource& source : data.sources()) {
    const RowFacts& facts = source.rows->facts();
    const std::string rows = fmt::format("in {} of {}", Counted(facts.rows, "row"), length);
    std::string line =
        facts.shards > 0
            ? fmt::format("{} tokens in {}, {}", facts.tokens, Counted(facts.shards, "shard"), rows)
            : fmt::format("{}, {} tokens, {} that are {}% full", Counted(facts.documents.value_or(0), facts.noun),
                          facts.tokens, rows, 100 * facts.targets / (facts.rows * length));
    if (facts.scored > 0) line += fmt::format("; {} tokens are scored", facts.scored);
    if (facts.attachments != ByKind{}) line += "; " + DescribeAttachments(facts);
    if (facts.dropped_tokens > 0) {
      line += fmt::format("; {} tokens ({:.1f}%) are dropped{}", facts.dropped_tokens,
                          100 * Ratio(facts.dropped_tokens, facts.tokens),
                          facts.shards > 0   ? " at the ends of files"
                          : facts.scored > 0 ? " from " + Counted(facts.long_documents, facts.noun)
                                             : ", which use_truncation=false would keep");
    }
    if (shares.size() > 1) {
      line = fmt::format("{:.3g}% from {:?}: {}; an epoch of the mixture reads {:.3g}% of them",
                         100 * shares[lines.size()], source.name, line, 100 * Ratio(taken[lines.size()], facts.rows));
    }
    lines.push_back(line);
  }
  return lines;
}

std::string DataReport::Text() const {
  const int64_t length = sample.inputs.shape()[1];
  const RowFacts total = Total(data);
  std::string text;
  const auto add = [&](std::string_view name, const std::string& value) {
    text += fmt::format("{:<11}{}\n", name, value);
  };
  add("Documents", total.documents ? std::to_string(*total.documents) : "unknown without document_start_token");
  add("Tokens", std::to_string(total.tokens));
  if (total.scored > 0)
    add("Scored", fmt::format("{} ({:.1f}% of those in rows)", total.scored, 100 * Ratio(total.scored, total.targets)));
  if (total.attachments != ByKind{}) add("Media", DescribeAttachments(total));
  std::string lengths;
  for (const auto& [name, value] : Quantiles(data)) {
    lengths += fmt::format("{}{} {}", lengths.empty() ? "" : ", ", name, value);
  }
  if (!lengths.empty()) add("Lengths", lengths);
  add("Rows", fmt::format("{} of {} tokens, {:.2f}% full", total.rows, length,
                          100 * Ratio(total.targets, total.rows * length)));
  add("Cut", fmt::format("{} longer than a row; {} dropped ({:.2f}%)", Counted(total.long_documents, total.noun),
                         Counted(total.dropped_tokens, "token"), 100 * Ratio(total.dropped_tokens, total.tokens)));
  if (total.useless > 0) add("Left out", fmt::format("{}, cut before the answer", Counted(total.useless, total.noun)));
  if (data.sources().size() > 1) {
    for (const std::string& line : SummarizeData(data, length)) add("Mixture", line);
  }
  add("Epoch",
      fmt::format("{} of {}; the run has {}", Counted(steps_per_epoch, "step"), Counted(rows_per_step, "row"), steps));
  if (sample_rows > 0) {
    text += "\nThe first rows of training. Segments do not see each other, and what is in [ ] is not predicted.\n";
  }
  for (int64_t row = 0, rows = RowsToShow(*this); row < rows; ++row) text += RowText(*this, row);
  return text;
}

std::string DataReport::Json() const {
  const int64_t length = sample.inputs.shape()[1];
  Object json = FactsJson(Total(data), length);
  json.update({{"max_target_length", length},
               {"rows_per_epoch", data.RowsIn(1)},
               {"rows_per_step", rows_per_step},
               {"steps_per_epoch", steps_per_epoch},
               {"steps", steps},
               {"lengths", Object::object()},
               {"sources", Object::array()},
               {"first_rows", Object::array()}});
  for (const auto& [name, value] : Quantiles(data)) json["lengths"][name] = value;
  const std::vector<double> shares = Shares(data);
  for (size_t i = 0; i < shares.size(); ++i) {
    Object source{{"name", data.sources()[i].name}, {"share", shares[i]}};
    source.update(FactsJson(data.sources()[i].rows->facts(), length));
    json["sources"].push_back(source);
  }
  for (int64_t row = 0, rows = RowsToShow(*this); row < rows; ++row) json["first_rows"].push_back(RowJson(*this, row));
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Object::error_handler_t::replace) + "\n";
}

}  // namespace weft
