#include "weft/data/packed_rows.h"

#include <utility>

#include "weft/base/log.h"
#include "weft/data/documents.h"
#include "weft/data/permutation.h"

namespace weft {
namespace {

struct PackNotes {
  int64_t joined = 0, targets = 0, long_documents = 0, dropped_tokens = 0;
};

// Cuts each document into the pieces that the packer takes.
PackNotes Cut(const CacheEntry& documents, const PackOptions& options, BlockFile& pieces) {
  PackNotes notes{.joined = options.joined ? 1 : 0};
  const int64_t longest = options.packing == PackingType::kConcat ? INT64_MAX : options.length;
  int64_t first = 0;
  ForEach<int64_t>(documents.ends(), [&](int64_t end) {
    int64_t inputs = end - first - (options.joined ? 0 : 1);  // By itself, a document's last token predicts nothing.
    if (inputs > options.length) {
      ++notes.long_documents;
      if (options.truncate) notes.dropped_tokens += std::exchange(inputs, options.length) - options.length;
    }
    notes.targets += inputs;
    for (int64_t at = 0; at < inputs; at += std::min(longest, inputs)) {
      pieces.Append(Segment{first + at, std::min(longest, inputs - at)});
    }
    first = end;
  });
  return notes;
}

// Shuffling first keeps neighbours in a file from sharing a row.
void Pack(const CacheEntry& documents, const PackOptions& options, CacheEntry& index) {
  const std::unique_ptr<BlockFile> pieces = index.Scratch();
  PackNotes notes = Cut(documents, options, *pieces);
  Packer packer(options.packing, options.length, options.max_segments, [&](std::span<const Segment> row) {
    index.values().AppendBytes(std::as_bytes(row));
    index.ends().Append(index.values().size<Segment>());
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
  const std::string recipe = fmt::format("{} {:x} {} {} {} {} {} {}", documents.folder().filename().string(),
                                         documents.notes<DocumentNotes>().fingerprint, options.length,
                                         static_cast<int>(options.packing), options.max_segments, options.truncate,
                                         options.joined, options.shuffle ? std::to_string(options.seed) : "in order");
  return CacheEntry::Get(documents.folder().parent_path() / CacheEntry::Name("rows", recipe), [&](CacheEntry& index) {
    Pack(documents, options, index);
    Require(index.ends().bytes() > 0, "there is nothing to predict in rows of {}. Raise max_target_length",
            options.length);
  });
}

PackedRows::PackedRows(std::shared_ptr<const CacheEntry> documents, std::shared_ptr<const CacheEntry> index)
    : documents_(std::move(documents)), index_(std::move(index)), joined_(index_->notes<PackNotes>().joined != 0) {
  const auto notes = index_->notes<PackNotes>();
  facts_ = {.rows = index_->ends().size<int64_t>(),
            .documents = documents_->ends().size<int64_t>(),
            .tokens = documents_->values().size<int32_t>(),
            .targets = notes.targets,
            .long_documents = notes.long_documents,
            .dropped_tokens = notes.dropped_tokens,
            .fingerprint = fmt::format("{:016x}", documents_->notes<DocumentNotes>().fingerprint)};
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
    gather(piece.first, piece.length + (joined_ ? 0 : 1));
    if (joined_ && &piece != &pieces.back()) continue;
    row.AddSegment(ids);
    ids.clear();
  }
} catch (const DamagedCache& fault) {
  Fail("{}. The same command makes them again, and resumes", fault.what());
}

std::map<int64_t, int64_t> PackedRows::DocumentLengths() const {
  std::map<int64_t, int64_t> counts;
  int64_t first = 0;
  ForEach<int64_t>(documents_->ends(), [&](int64_t end) { ++counts[end - std::exchange(first, end)]; });
  return counts;
}

}  // namespace weft
