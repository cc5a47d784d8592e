#include "weft/data/packed_rows.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/base/log.h"
#include "weft/data/documents.h"
#include "weft/data/permutation.h"

namespace weft {
namespace {

struct PackNotes {
  int64_t joined = 0, targets = 0, long_documents = 0, dropped_tokens = 0;
  int64_t documents = 0, tokens = 0, max_prompt = 0, scored = 0, useless = 0;
  ByKind attachments{}, most_pieces{};
};

FittedExample FitAt(const CacheEntry& documents, int64_t number, int64_t length, int64_t max_prompt) {
  const std::vector<int32_t> marked = ReadIds(documents, number);
  // A row has all of an attachment's tokens as inputs, or none. The last token that is kept is only a target.
  const int64_t last = std::min(length, std::ssize(marked) - 1);
  for (const AttachedFile& item : ReadItems(documents, number)) {
    if (item.first < last && last < item.end) length = item.first;
  }
  return FitExample(marked, length, max_prompt);
}

bool IsKept(const AttachedFile& item, const Segment& example) { return item.end <= example.length; }

void CountAttachments(const CacheEntry& documents, std::span<const Segment> row, PackNotes& notes) {
  ByKind pieces{};
  for (const Segment& example : row) {
    for (const AttachedFile& item : ReadItems(documents, example.first)) {
      if (!IsKept(item, example)) continue;
      ++notes.attachments.at(item.kind);
      notes.most_pieces[item.kind] = std::max(notes.most_pieces[item.kind], pieces[item.kind] += item.pieces);
    }
  }
}

void CutExample(const FittedExample& example, int64_t number, PackNotes& notes, BlockFile& pieces) {
  notes.tokens += example.tokens;
  notes.dropped_tokens += example.tokens - example.kept;
  if (example.kept < example.tokens) ++notes.long_documents;
  if (example.sequences.empty()) {
    ++notes.useless;
    return;
  }
  notes.targets += example.inputs();
  for (const auto& ids : example.sequences) notes.scored += std::count_if(ids.begin() + 1, ids.end(), IsScored);
  pieces.Append(Segment{number, example.inputs()});
}

void CutDocument(Segment document, const PackOptions& options, PackNotes& notes, BlockFile& pieces) {
  const int64_t longest = options.packing == PackingType::kConcat ? INT64_MAX : options.length;
  int64_t inputs = document.length - (options.joined ? 0 : 1);  // By itself, a document's last token predicts nothing.
  if (inputs > options.length) {
    ++notes.long_documents;
    if (options.truncate) notes.dropped_tokens += std::exchange(inputs, options.length) - options.length;
  }
  notes.tokens += document.length;
  notes.targets += inputs;
  for (int64_t at = 0; at < inputs; at += std::min(longest, inputs)) {
    pieces.Append(Segment{document.first + at, std::min(longest, inputs - at)});
  }
}

// Cuts each document into the pieces that the packer takes.
PackNotes Cut(const CacheEntry& documents, const PackOptions& options, BlockFile& pieces) {
  PackNotes notes{.joined = options.joined ? 1 : 0, .max_prompt = options.max_prompt};
  const bool examples = documents.notes<DocumentNotes>().examples > 0;
  const int64_t count = CountDocuments(documents);
  const int64_t held = options.held_out_share == 0
                           ? 0
                           : std::max<int64_t>(std::llround(options.held_out_share * static_cast<double>(count)), 1);
  Require<UsageError>(held < count, "eval_fraction={} holds out all {} of the documents. Lower it, or set eval_files",
                      options.held_out_share, count);
  const Random order = Random(0).Fork("held out");
  int64_t next = 0;
  ForEachDocument(documents, [&](int64_t first, int64_t end) {
    const Segment document{first, end - first};
    const int64_t number = next++;
    if (held > 0 && (Permute(order, count, number) < held) != options.held_out) return;
    ++notes.documents;
    if (!examples) return CutDocument(document, options, notes, pieces);
    CutExample(FitAt(documents, number, options.length, options.max_prompt), number, notes, pieces);
  });
  Require(notes.useless < notes.documents,
          "no token carries loss: max_target_length={} cuts each of the {} examples before its answer{}. Raise it",
          options.length, notes.documents, documents.notes<DocumentNotes>().examples > 1 ? "s differ" : "");
  return notes;
}

// Shuffling first keeps neighbours in a file from sharing a row.
void Pack(const CacheEntry& documents, const PackOptions& options, CacheEntry& index) {
  const std::unique_ptr<BlockFile> pieces = index.Scratch();
  PackNotes notes = Cut(documents, options, *pieces);
  Packer packer(options.packing, options.length, options.max_segments, [&](std::span<const Segment> row) {
    index.values().AppendBytes(std::as_bytes(row));
    index.ends().Append(index.values().size<Segment>());
    CountAttachments(documents, row, notes);
  });
  const Random random = Random(options.seed).Fork("pieces");
  const int64_t count = pieces->size<Segment>();
  std::optional<int64_t> last_token;
  for (int64_t i = 0; i < count; ++i) {
    if (i % (1 << 16) == 0) ShowStatus(fmt::format("Packing: {}%", 100 * i / count));
    auto piece = pieces->At<Segment>(options.shuffle ? Permute(random, count, i) : i);
    if (options.joined && i + 1 == count) last_token = piece.first + --piece.length;
    packer.Add(piece);
  }
  packer.Finish();
  if (last_token) {  // It is no input, but it is the target of the last row.
    index.values().Append(Segment{*last_token, 1});
    --notes.targets;
  }
  ShowStatus("");
  index.Note(notes);
}

}  // namespace

std::shared_ptr<CacheEntry> PackDocuments(const CacheEntry& documents, const PackOptions& options) {
  Require(options.length > 0, "rows need a positive length, not {}", options.length);
  const std::string recipe = fmt::format("{} {:x} {} {} {} {} {} {} {} {} {}", documents.folder().filename().string(),
                                         documents.notes<DocumentNotes>().fingerprint, options.length,
                                         static_cast<int>(options.packing), options.max_segments, options.truncate,
                                         options.joined, options.shuffle ? std::to_string(options.seed) : "in order",
                                         options.max_prompt, options.held_out_share, options.held_out);
  return CacheEntry::Get(documents.folder().parent_path() / CacheEntry::Name("rows", recipe), [&](CacheEntry& index) {
    Pack(documents, options, index);
    Require(index.ends().bytes() > 0, "there is nothing to predict in rows of {}. Raise max_target_length",
            options.length);
  });
}

PackedRows::PackedRows(std::shared_ptr<const CacheEntry> documents, std::shared_ptr<const CacheEntry> index)
    : documents_(std::move(documents)),
      index_(std::move(index)),
      joined_(index_->notes<PackNotes>().joined != 0),
      examples_(documents_->notes<DocumentNotes>().examples > 0),
      max_prompt_(index_->notes<PackNotes>().max_prompt) {
  constexpr std::string_view kNouns[] = {"document", "example", "pair"};
  const auto notes = index_->notes<PackNotes>();
  facts_ = {.rows = index_->ends().size<int64_t>(),
            .documents = notes.documents,
            .tokens = notes.tokens,
            .targets = notes.targets,
            .long_documents = notes.long_documents,
            .dropped_tokens = notes.dropped_tokens,
            .scored = notes.scored,
            .useless = notes.useless,
            .noun = kNouns[documents_->notes<DocumentNotes>().examples],
            .fingerprint = fmt::format("{:016x}", documents_->notes<DocumentNotes>().fingerprint),
            .attachments = notes.attachments,
            .most_pieces = notes.most_pieces};
}

void PackedRows::Read(int64_t number, Row row) const try {
  thread_local std::vector<Segment> pieces;
  thread_local std::vector<int32_t> ids;
  const auto gather = [&](int64_t first, int64_t count) {
    ids.resize(ids.size() + count);
    documents_->values().Read(first, std::span(ids).last(count));
  };
  const int64_t first = number == 0 ? 0 : index_->ends().At<int64_t>(number - 1);
  // A joined row's last target is the first token of the piece after it.
  pieces.resize(index_->ends().At<int64_t>(number) - first + (joined_ ? 1 : 0));
  index_->values().Read(first, std::span(pieces));
  if (joined_) pieces.back().length = 1;
  ids.clear();
  for (const Segment& piece : pieces) {
    if (examples_) {
      const FittedExample example = FitAt(*documents_, piece.first, std::ssize(row.inputs), max_prompt_);
      for (const std::vector<int32_t>& sequence : example.sequences) row.AddSegment(sequence);
      continue;
    }
    gather(piece.first, piece.length + (joined_ ? 0 : 1));
    if (joined_ && &piece != &pieces.back()) continue;
    row.AddSegment(ids);
    ids.clear();
  }
} catch (const DamagedCache& fault) {
  Fail("{}. The same command makes them again, and resumes", fault.what());
}

std::vector<PlacedAttachments> PackedRows::AttachmentsOf(int64_t number) const try {
  std::vector<PlacedAttachments> all;
  int64_t place = 0;
  const int64_t end = index_->ends().At<int64_t>(number);
  for (int64_t i = number == 0 ? 0 : index_->ends().At<int64_t>(number - 1); i < end; ++i) {
    const auto example = index_->values().At<Segment>(i);
    PlacedAttachments own{ReadAttachments(*documents_, example.first), place, example.length};
    place += example.length;
    for (AttachedFile& item : own.items) {
      if (!IsKept(item, example)) item.pieces = 0;
    }
    if (!own.items.empty()) all.push_back(std::move(own));
  }
  return all;
} catch (const DamagedCache& fault) {
  Fail("{}. The same command makes them again, and resumes", fault.what());
}

std::map<int64_t, int64_t> PackedRows::DocumentLengths() const {
  std::map<int64_t, int64_t> counts;
  ForEachDocument(*documents_, [&](int64_t first, int64_t end) { ++counts[end - first]; });
  return counts;
}

}  // namespace weft
