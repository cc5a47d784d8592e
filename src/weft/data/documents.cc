#include "weft/data/documents.h"

#include <xxhash.h>

#include <algorithm>

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/data/marked_ids.h"

namespace weft {
namespace {

constexpr std::string_view kNoLoss =
    "a record needs an answer that is not blank, in a message of the role assistant if it has messages, and no label "
    "false; a pair needs two that differ";

std::string Recipe(const Corpus& corpus, const TokenizeOptions& options) {
  const CorpusOptions& read = corpus.options();
  std::string recipe = fmt::format("{:?} {:?} {} {}", read.column, read.encoding, read.max_bad_records,
                                   options.tokenizer != nullptr ? options.tokenizer->Fingerprint() : "none");
  for (const Marks& marks : {options.text_marks, options.id_marks}) {
    recipe += fmt::format(" {} {}", marks.bos.value_or(-1), marks.eos.value_or(-1));
  }
  if (read.whole) recipe += fmt::format(" {} {}", options.vocab_size, options.record_recipe);
  for (const DataFile& file : corpus.files()) {
    recipe += fmt::format(" {} {}", static_cast<int>(file.format), Stamp(file));
  }
  return recipe;
}

// Appends documents to an entry. One that has its own BOS or EOS gets no second one.
class DocumentWriter {
 public:
  DocumentWriter(CacheEntry& entry, const TokenizeOptions& options) : entry_(entry), options_(options) {}

  void operator()(const Encoded& part) {
    const auto& [bos, eos] = part.was_text ? options_.text_marks : options_.id_marks;
    if (!part.ids.empty()) {
      if (bos && !last_ && part.ids.front() != *bos) entry_.values().Append(*bos);
      entry_.values().AppendBytes(std::as_bytes(part.ids));
      last_ = part.ids.back();
    }
    if (!part.ends_document || !last_) return;
    if (eos && last_ != eos) entry_.values().Append(*eos);
    entry_.ends().Append(entry_.values().size<int32_t>());
    last_.reset();
  }

 private:
  CacheEntry& entry_;
  const TokenizeOptions& options_;
  std::optional<int32_t> last_;  // Of the document that has begun.
};

// The same for examples, which come whole. It counts in `notes` those that are left out.
class ExampleWriter {
 public:
  ExampleWriter(CacheEntry& entry, DocumentNotes& notes, int64_t max_bad)
      : entry_(entry), notes_(notes), max_bad_(max_bad) {}

  void operator()(const Encoded& example) const {
    constexpr int64_t kMostNamed = 3;
    const auto where = [&] { return example.source->file->Where(example.source->line); };
    if (!example.fault.empty()) {
      ReportBadRecord(where(), example.fault, ++notes_.malformed + notes_.left_out.bad, max_bad_);
    } else if (example.ids.empty()) {
      if (++notes_.unscored <= kMostNamed) Log("warning: skipping {}: no token of it carries loss", where());
    } else {
      notes_.examples = std::ranges::count(example.ids, kPairBreak) + 1;
      entry_.values().AppendBytes(std::as_bytes(example.ids));
      entry_.ends().Append(entry_.values().size<int32_t>());
      if (notes_.attached != 0) AppendAttachments(entry_, example.attachments);
      for (const AttachedFile& item : example.attachments.items) ++notes_.attachments.at(item.kind);
      if (!example.attachments.sources.empty()) ++notes_.with_sources;
    }
  }

 private:
  CacheEntry& entry_;
  DocumentNotes& notes_;
  int64_t max_bad_;
};

void Tokenize(const Corpus& corpus, const TokenizeOptions& options, CacheEntry& entry) {
  auto notes = entry.notes<DocumentNotes>();
  if (const int64_t kept = CountDocuments(entry); kept > 0) Log("Tokenizing goes on after {} documents", kept);
  const bool whole = corpus.options().whole;
  notes.attached = whole && options.attaches ? 1 : 0;
  const VisitIds write =
      whole ? VisitIds(ExampleWriter(entry, notes, corpus.options().max_bad_records)) : DocumentWriter(entry, options);
  Encoder encoder(options.tokenizer, options.vocab_size, write, whole ? options.encode_record : nullptr,
                  options.threads);
  const int64_t commit_bytes = options.commit_bytes * AvailableCores();
  const int64_t at_once = int64_t{16} * AvailableCores();
  int64_t uncommitted = 0;
  int64_t shown = -1;
  for (; notes.files < std::ssize(corpus.files()); ++notes.files, notes.documents_of_file = 0) {
    LeftOut left_out = notes.left_out;
    int64_t documents = 0;
    corpus.Read(corpus.files()[notes.files], left_out, [&](const Passage& passage) {
      const bool done_before = documents < notes.documents_of_file;
      documents += passage.ends_document ? 1 : 0;
      if (done_before) return;
      encoder.Add(passage);
      if (notes.attached != 0) {
        // A short record may name large files, so its length tells neither its memory nor its work.
        if (documents % at_once != 0) return;
        const int64_t before = entry.values().bytes();
        encoder.Flush();
        uncommitted += entry.values().bytes() - before;
        ShowStatus(fmt::format("Reading: file {} of {}, record {}", notes.files + 1, corpus.files().size(), documents));
      } else if (const int64_t millions = entry.values().size<int32_t>() / 1'000'000; millions != shown) {
        shown = millions;
        ShowStatus(fmt::format("Tokenizing: file {} of {}, {}M tokens", notes.files + 1, corpus.files().size(), shown));
      }
      uncommitted += static_cast<int64_t>(passage.text.size() + passage.ids.size_bytes());
      if (!passage.ends_document || uncommitted < commit_bytes) return;
      encoder.Flush();
      notes.documents_of_file = documents;
      entry.Note(notes);
      entry.Commit();
      uncommitted = 0;
    });
    notes.left_out = left_out;
  }
  encoder.Flush();
  ShowStatus("");
  entry.Note(notes);
}

// Reading the tokens back also checks those that an earlier process wrote.
void Summarize(CacheEntry& entry) {
  auto notes = entry.notes<DocumentNotes>();
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(), XXH3_freeState);
  XXH3_64bits_reset(hash.get());
  BlockCursor<int32_t> tokens(entry.values());
  int64_t read = 0, hashed = 0, record = 0;
  int32_t highest = 0;
  ForEach<int64_t>(entry.ends(), [&](int64_t end) {
    const auto part = static_cast<DocumentPart>(record++ % notes.parts());
    for (std::span<const int32_t> ids; !(ids = tokens.Next(end - read)).empty(); read += std::ssize(ids)) {
      if (part == DocumentPart::kSources) continue;
      XXH3_64bits_update(hash.get(), ids.data(), ids.size_bytes());
      hashed += std::ssize(ids);
      if (part != DocumentPart::kIds) continue;
      for (const int32_t id : ids) highest = std::max(highest, id == kPairBreak ? 0 : IdOf(id));
    }
    XXH3_64bits_update(hash.get(), &hashed, sizeof hashed);
  });
  notes.vocab_size = int64_t{highest} + 1;
  notes.fingerprint = XXH3_64bits_digest(hash.get());
  entry.Note(notes);
}

void CheckMarks(const TokenizeOptions& options) {
  for (const auto& [bos, eos] : {options.text_marks, options.id_marks}) {
    for (const auto& [name, id] : {std::pair("BOS", bos), std::pair("EOS", eos)}) {
      Require(options.vocab_size == 0 || id.value_or(0) < options.vocab_size,
              "the {} token {} is past vocab_size={}. This tokenizer needs vocab_size={}", name, id.value_or(0),
              options.vocab_size, options.tokenizer != nullptr ? options.tokenizer->size() : id.value_or(0) + 1);
    }
  }
}

}  // namespace

std::shared_ptr<CacheEntry> TokenizeDocuments(const Corpus& corpus, const TokenizeOptions& options) {
  CheckMarks(options);
  const std::string name = corpus.files()[0].path.string() + (corpus.files().size() > 1 ? " and the rest" : "");
  const Path folder = options.cache / CacheEntry::Name("tokens", Recipe(corpus, options));
  const auto fill = [&](CacheEntry& entry) {
    Tokenize(corpus, options, entry);
    const int64_t count = CountDocuments(entry);
    Require(count > 0 || entry.notes<DocumentNotes>().unscored == 0, "no token in {} carries loss: {}", name, kNoLoss);
    Require(count > 0, "the corpus is empty: there is no text in {}. Name data that has some", name);
    Require(entry.values().size<int32_t>() > count,
            "there is nothing to predict in {}: no document has two tokens. Name data with more text", name);
    Summarize(entry);
    Log("Tokenized {}, and kept {} in {}", name, DescribeBytes(entry.values().bytes()), options.cache.string());
  };
  std::shared_ptr<CacheEntry> documents = CacheEntry::Get(folder, fill);
  if (const Path changed = ChangedSource(*documents); !changed.empty()) {
    Log("{} has changed, so {} is read again", changed.string(), name);
    documents->Discard();
    documents = CacheEntry::Get(folder, fill);
  }
  const auto notes = documents->notes<DocumentNotes>();
  if (options.vocab_size > 0 && notes.vocab_size > options.vocab_size) {
    // They were kept for a larger model. Only the files can say where the token is.
    EncodeCorpus(corpus, options.tokenizer, options.vocab_size, [](const Encoded& /*part*/) {});
    Fail("{} has changed while it was read. Run the command again", name);
  }
  const int64_t blank = notes.left_out.blank, bad = notes.left_out.bad + notes.malformed;
  if (notes.unscored > 0) {
    Log("warning: left out {} of {} in which no token carries loss: {}", Counted(notes.unscored, "record"), name,
        kNoLoss);
  }
  if (blank > 0) Log("Tokenizing: left out {}", Counted(blank, "blank document"));
  if (bad > 0) Log("warning: left out {} of {}", Counted(bad, "bad record"), name);
  return documents;
}

std::optional<std::string> FirstText(const Corpus& corpus, const std::function<bool(std::string_view)>& passes_over) {
  struct Answer {
    std::optional<std::string> text;
  };
  try {
    // A reader has no other way to be stopped.
    corpus.Read("Reading", [&](const Passage& passage) {
      if (passes_over && passes_over(passage.text)) return;
      // NOLINTNEXTLINE(*-exception-baseclass)
      throw Answer{passage.ids.empty() ? std::optional<std::string>(passage.text) : std::nullopt};
    });
  } catch (const Answer& answer) {
    ShowStatus("");
    return answer.text;
  }
  return "";
}

bool AnyOfFirstRecords(Corpus corpus, const std::function<bool(std::string_view)>& test) {
  constexpr int64_t kMostRecords = 1000;
  struct Answer {
    bool found;
  };
  corpus.ReadWholeRecords();
  int64_t count = 0;
  try {
    for (const DataFile& file : corpus.files()) {
      if (!file.HasRecords()) continue;
      LeftOut left_out;
      corpus.Read(file, left_out, [&](const Passage& passage) {
        const bool found = test(passage.text);
        if (found || ++count == kMostRecords) throw Answer{found};  // NOLINT(*-exception-baseclass)
      });
    }
  } catch (const Answer& answer) {
    return answer.found;
  } catch (const UsageError&) {
    throw;
  } catch (const Error&) {  // NOLINT(*-empty-catch): whoever reads all of it reports the fault.
  }
  return false;
}

}  // namespace weft
