#include "weft/data/text_batches.h"

#include <xxhash.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <utility>

#include "weft/base/log.h"
#include "weft/data/encode_corpus.h"
#include "weft/data/packer.h"
#include "weft/data/permutation.h"
#include "weft/data/scratch_array.h"

namespace weft {
namespace {

// The id of BOS or EOS, if it is to be added.
std::optional<int32_t> Mark(std::string_view name, bool wanted, std::optional<int32_t> id, const Tokenizer& tokenizer,
                            int64_t vocab_size) {
  if (!wanted || !id) return std::nullopt;
  Require(vocab_size == 0 || *id < vocab_size,
          "the {} token {} is past vocab_size={}. This tokenizer needs vocab_size={}", name, *id, vocab_size,
          tokenizer.size());
  return id;
}

}  // namespace

// The tokens, and the rows that they are packed into. All of it is on disk, so memory does not grow with the corpus.
struct TextBatches::Store {
  Store(const Path& folder, bool shared) : tokens(folder, shared), pieces(folder, shared), row_starts(folder, shared) {}

  Store(const Path& folder, const nlohmann::json& shared)
      : tokens(folder / shared.at("tokens").get<std::string>()),
        pieces(folder / shared.at("pieces").get<std::string>()),
        row_starts(folder / shared.at("row_starts").get<std::string>()),
        documents(shared.at("documents")),
        fingerprint(shared.at("fingerprint")) {}

  // Fills `tokens`, and cuts each document into pieces that fit a row.
  void Tokenize(const Corpus& corpus, const Tokenizer& tokenizer, const TextOptions& options,
                ScratchArray<Segment>& cut) {
    const auto bos = Mark("BOS", options.add_bos, tokenizer.bos(), tokenizer, options.vocab_size);
    const auto eos = Mark("EOS", options.add_eos, tokenizer.eos(), tokenizer, options.vocab_size);
    const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(), XXH3_freeState);
    XXH3_64bits_reset(hash.get());
    int64_t start = 0;
    int32_t last = 0;
    const auto append = [&](std::span<const int32_t> ids) {
      tokens.Append(ids);
      XXH3_64bits_update(hash.get(), ids.data(), ids.size_bytes());
      last = ids.back();
    };
    EncodeCorpus(corpus, tokenizer, options.vocab_size, [&](std::span<const int32_t> ids, bool ends_document) {
      // A document that spells out its own BOS or EOS gets no second one.
      if (!ids.empty()) {
        if (bos && tokens.size() == start && ids.front() != *bos) append({&*bos, 1});
        append(ids);
      }
      if (!ends_document || tokens.size() == start) return;
      if (eos && last != *eos) append({&*eos, 1});
      const int64_t end = tokens.size() - 1;  // The last token is no input.
      for (int64_t at = start; at < end; at += options.length) cut.Append({at, std::min(options.length, end - at)});
      start = tokens.size();
      XXH3_64bits_update(hash.get(), &start, sizeof start);
      ++documents;
    });
    tokens.Flush();
    cut.Flush();
    fingerprint = XXH3_64bits_digest(hash.get());
  }

  // Fills `pieces` and `row_starts`. Shuffling first keeps neighbours in a file from sharing a row.
  void Pack(const ScratchArray<Segment>& cut, const TextOptions& options) {
    row_starts.Append(0);
    Packer packer(options.length, options.packing ? options.max_segments : 1, [&](std::span<const Segment> row) {
      pieces.Append(row);
      row_starts.Append(pieces.size());
    });
    const Random random = Random(options.seed).Fork("pieces");
    for (int64_t i = 0; i < cut.size(); ++i) {
      if (i % (1 << 16) == 0) ShowStatus(fmt::format("Packing: {}%", 100 * i / cut.size()));
      packer.Add(cut[options.shuffle ? Permute(random, cut.size(), i) : i]);
    }
    packer.Finish();
    pieces.Flush();
    row_starts.Flush();
    ShowStatus("");
  }

  // Writes a row into the batch, from the element `at` on.
  void ReadRow(int64_t row, const Batch& batch, int64_t at) const {
    const int64_t first = row_starts[row];
    const int64_t count = row_starts[row + 1] - first;
    for (int32_t segment = 1; segment <= count; ++segment) {
      const Segment piece = pieces[first + segment - 1];
      const auto part = [&](const Array& array) { return array.ints().subspan(at, piece.length); };
      tokens.Read(piece.first, part(batch.inputs));
      tokens.Read(piece.first + 1, part(batch.targets));
      const auto positions = part(batch.positions);
      std::iota(positions.begin(), positions.end(), 0);
      std::ranges::fill(part(batch.segments), segment);
      std::ranges::fill(part(batch.scored), 1);
      at += piece.length;
    }
  }

  ScratchArray<int32_t> tokens;
  ScratchArray<Segment> pieces;      // Row by row.
  ScratchArray<int64_t> row_starts;  // In `pieces`, and then its end.
  int64_t documents = 0;
  uint64_t fingerprint = 0;
};

TextBatches::TextBatches(const Corpus& corpus, const Tokenizer& tokenizer, TextOptions options)
    : RowBatches(options.rows()), options_(std::move(options)) {
  Require(options_.length > 0, "rows need a positive length, not {}", options_.length);
  MakeFolder(options_.scratch_folder);
  store_ = std::make_unique<Store>(options_.scratch_folder, options_.shared);
  ScratchArray<Segment> cut(options_.scratch_folder, /*shared=*/false);
  store_->Tokenize(corpus, tokenizer, options_, cut);
  Require(cut.size() > 0, "there is nothing to predict in {}{}: no document has two tokens. Name data with more text",
          corpus.files()[0].path.string(), corpus.files().size() > 1 ? " and the rest" : "");
  store_->Pack(cut, options_);
}

TextBatches::~TextBatches() = default;

TextBatches::TextBatches(std::string_view shared, TextOptions options)
    : RowBatches(options.rows()),
      options_(std::move(options)),
      store_(std::make_unique<Store>(options_.scratch_folder, nlohmann::json::parse(shared))) {}

std::string TextBatches::Share() {
  if (!options_.shared) return "";
  return nlohmann::json{{"tokens", store_->tokens.Publish()},
                        {"pieces", store_->pieces.Publish()},
                        {"row_starts", store_->row_starts.Publish()},
                        {"documents", store_->documents},
                        {"fingerprint", store_->fingerprint}}
      .dump();
}

int64_t TextBatches::documents() const { return store_->documents; }
int64_t TextBatches::tokens() const { return store_->tokens.size(); }
int64_t TextBatches::targets() const { return tokens() - documents(); }
int64_t TextBatches::rows_per_epoch() const { return store_->row_starts.size() - 1; }
std::string TextBatches::Fingerprint() const { return fmt::format("{:016x}", store_->fingerprint); }

void TextBatches::ReadRow(int64_t row, const Batch& batch, int64_t at) const { store_->ReadRow(row, batch, at); }

}  // namespace weft
