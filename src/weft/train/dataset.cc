#include "weft/train/dataset.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "weft/base/environment.h"
#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/config/data_keys.h"
#include "weft/config/keys.h"
#include "weft/data/packed_rows.h"
#include "weft/data/shard_rows.h"
#include "weft/data/share_entry.h"
#include "weft/data/train_tokenizer.h"
#include "weft/train/example_encoder.h"

namespace weft {
namespace {

template <class T>
T FromFirst(T value) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::memcpy(&value, cluster::Broadcast({reinterpret_cast<const char*>(&value), sizeof value}).data(), sizeof value);
  return value;
}

// Damage that is found in the middle of the work has given the entry up, so a second try starts clean.
std::shared_ptr<CacheEntry> TokenizeSoundly(const Corpus& corpus, const TokenizeOptions& options) {
  try {
    return TokenizeDocuments(corpus, options);
  } catch (const DamagedCache& fault) {
    Log("warning: {}. They are made again", fault.what());
    return TokenizeDocuments(corpus, options);
  }
}

// A count of threads that the user gave for training, or by the same key with _eval for evaluation. Else -1.
int GivenThreads(const Config& config, std::string key, bool training) {
  if (!training) key += "_eval";
  return config.IsSet(key) ? std::stoi(FindKey(key)->Get(config)) : -1;
}

PackingType PackingOf(const Config& config) {
  if (!config.packing || config.grain_packing_type == "best_fit") return PackingType::kBestFit;
  return config.grain_packing_type == "first_fit" ? PackingType::kFirstFit : PackingType::kConcat;
}

}  // namespace

// Rows are read at random, which takes a disk.
Path DataCacheFolder(const Config& config) {
  if (!config.data_cache_dir.empty()) return config.data_cache_dir;
  if (!IsUrl(config.base_output_directory)) return Path(config.base_output_directory) / ".tokens";
  return UserCache() / "tokens";
}

int64_t SampleBytes(const Config& config) {
  return config.IsSet("max_corpus_chars") ? config.max_corpus_chars : kSampleBytes;
}

Dataset::Dataset(const Config& config, DataUse use)
    : config_(config), use_(use), training_(use == DataUse::kTraining), options_{.cache = DataCacheFolder(config)} {
  const int workers = GivenThreads(config, "grain_worker_count", training_);
  if (workers >= 0) options_.threads = std::clamp(workers, 1, options_.threads);
  if (!cluster::IsFirst()) return;
  for (DataSource& source : FindSources(config, use, ReadsExamples(config))) parts_.push_back({std::move(source)});
  for (Part& part : parts_) {
    Require<UsageError>(
        part.corpus || (!config.use_dpo && config.eval_fraction == 0), "{} is shards of tokens, which have {}",
        part.named.name,
        config.use_dpo ? "no pairs for DPO" : "no documents for eval_fraction to hold out. Set eval_files");
    if (part.HasExamples()) {
      Recognize(part);
    } else if (part.corpus) {
      StartsWithMedia(part);  // It refuses them, since pre-training reads only text.
    }
  }
}

bool Dataset::StartsWithMedia(const Part& part) const try {
  return LooksForMedia(config_) && AnyOfFirstRecords(*part.corpus, [&](std::string_view record) {
           return HasWantedMedia(config_, use_, record);
         });
} catch (const UsageError& error) {
  Fail<UsageError>("{}: {}", part.named.name, error.what());
}

// The first record tells. All methods but DPO can also learn from plain documents.
void Dataset::Recognize(Part& part) const {
  const ExampleOptions options = ExampleOptionsOf(config_, use_);
  if (!options.pairs && !part.corpus->files()[0].HasRecords()) return part.corpus->ReadOnlyTheColumn();
  const std::string record = FirstText(*part.corpus).value_or("");
  WarnOfUnreadMedia(config_, use_, record, part.named.name);
  const bool has_media = StartsWithMedia(part);
  try {
    if (!options.pairs && !has_media && IsDocument(record, options)) return part.corpus->ReadOnlyTheColumn();
    part.first = ReadExample(record, options);
  } catch (const Error&) {  // NOLINT(*-empty-catch): Read reports it, with its place.
  }
}

bool Dataset::HasExamples() const { return std::ranges::any_of(parts_, &Part::HasExamples); }

int64_t Dataset::LongestExample() const {
  int64_t longest = 0;
  for (const Part& part : parts_) {
    if (!part.HasExamples()) continue;
    const int64_t spare = config_.use_dpo ? 3 : 1;  // Each sequence's last token, and the break between two.
    ForEachDocument(*part.documents,
                    [&](int64_t first, int64_t end) { longest = std::max(longest, end - first - spare); });
  }
  return longest;
}

ByKind Dataset::CountAttachments() const {
  ByKind count{};
  for (const Part& part : parts_) {
    const ByKind own = part.documents ? part.documents->notes<DocumentNotes>().attachments : ByKind{};
    count = {count[0] + own[0], count[1] + own[1]};
  }
  return count;
}

void Dataset::PrepareExamples(const Tokenizer& tokenizer) {
  const auto encoder = std::make_shared<ExampleEncoder>(config_, use_, tokenizer, options_.text_marks);
  options_.tokenizer = &tokenizer;
  options_.encode_record = [encoder](std::string_view record, const Path& file) {
    return encoder->Encode(record, file);
  };
  options_.attaches = encoder->attaches();
  options_.record_recipe = encoder->Recipe();
  for (const Part& part : parts_) {
    if (!part.first) continue;
    const std::string how = encoder->Describe(*part.first);
    if (!training_) continue;
    Log("Reading {}: {}", part.named.name, how);
    if (!part.first->is_conversation()) continue;
    end_of_turn_ = EndOfTurn(*encoder->chat(), tokenizer);
    if (end_of_turn_) continue;
    Log("warning: the chat template ends an answer with no special token of this tokenizer, so the model will not know "
        "when to stop. Give a template that suits it with chat_template_path");
  }
}

int64_t Dataset::FixedLength() const { return parts_.empty() ? 0 : parts_[0].instance_length; }

bool Dataset::AllowsText() const { return training_ ? config_.tokenize_train_data : config_.tokenize_eval_data; }

bool Dataset::NeedsTokenizer() const {
  return (AllowsText() || HasExamples()) &&
         std::ranges::any_of(parts_, [](const Part& part) { return part.corpus && FirstText(*part.corpus); });
}

Tokenizer Dataset::TrainTokenizer() const {
  Require<UsageError>(!HasExamples(),
                      "there is no model to start from. Name one, as in `weft sft hf://owner/name train_files=...`, or "
                      "set tokenizer_path to train a new one");
  if (parts_.size() == 1 && parts_[0].corpus)
    return weft::TrainTokenizer(*parts_[0].corpus, config_.vocab_size, SampleBytes(config_));
  CorpusOptions all;
  for (const Part& part : parts_) {
    if (!part.corpus || !FirstText(*part.corpus)) {
      Fail<UsageError>("{} is tokens, and is mixed with text. Set tokenizer_path to their tokenizer", part.named.name);
    }
    const Strings before = std::exchange(all, part.corpus->options()).patterns;
    all.patterns.insert(all.patterns.begin(), before.begin(), before.end());
  }
  return weft::TrainTokenizer(Corpus(all), config_.vocab_size, SampleBytes(config_));
}

int64_t Dataset::Read(const std::optional<Tokenizer>& tokenizer, int64_t vocab_size) {
  if (parts_.empty()) return 0;
  options_.vocab_size = vocab_size;
  // Ids are taken as they are, unless the user asks for marks, or the recipe has them.
  const bool bos_on_ids = config_.add_bos && config_.IsSet("add_bos");
  const bool eos_on_ids = config_.add_eos && (config_.IsSet("add_eos") || config_.dataset_type == "c4_mlperf");
  if (tokenizer) {
    if (AllowsText()) options_.tokenizer = &*tokenizer;
    const auto marks = [&](bool bos, bool eos) {
      return Marks{bos ? tokenizer->bos() : std::nullopt, eos ? tokenizer->eos() : std::nullopt};
    };
    options_.text_marks = marks(config_.add_bos, config_.add_eos);
    options_.id_marks = marks(bos_on_ids, eos_on_ids);
    if (HasExamples()) PrepareExamples(*tokenizer);
  }
  int64_t needed = 0;
  for (Part& part : parts_) {
    if (part.corpus) {
      Require<UsageError>(tokenizer || training_ || !NeedsTokenizer(),
                          "eval_files is text, so set tokenizer_path to the shards' tokenizer");
      Require<UsageError>(tokenizer || !(bos_on_ids || eos_on_ids),
                          "adding BOS or EOS to the ids of {} takes tokenizer_path. Set that, or add_bos=false and "
                          "add_eos=false",
                          part.named.name);
      part.documents = TokenizeSoundly(*part.corpus, options_);
      needed = std::max(needed, part.documents->notes<DocumentNotes>().vocab_size);
    } else if (part.shards) {
      part.survey = part.shards->ReadAll(config_.document_start_token, options_.cache);
      Require(vocab_size == 0 || part.survey.vocab_size <= vocab_size,
              "{} has the token {}, which is past vocab_size={}. Raise that",
              part.shards->files().at(part.survey.needs_it).path.string(), part.survey.vocab_size - 1, vocab_size);
      needed = std::max(needed, part.survey.vocab_size);
    }
  }
  if (!training_) return needed;
  CheckKeysSuit();
  CheckMediaFound(config_, CountAttachments());
  return needed;
}

void Dataset::CheckKeysSuit() const {
  const bool splits =
      PackingOf(config_) == PackingType::kConcat || (config_.IsSet("use_truncation") && !config_.use_truncation);
  Require<UsageError>(!splits || !HasExamples(),
                      "an answer must share a row with its prompt, so examples take neither "
                      "grain_packing_type=concat_then_split nor use_truncation=false");
  const auto is_shards = [](const Part& part) { return part.shards.has_value(); };
  const bool packs = !config_.packing || config_.max_segments_per_seq != -1 || config_.IsSet("grain_packing_type");
  Require<UsageError>(!packs || FixedLength() > 0 || !std::ranges::all_of(parts_, is_shards),
                      "grain_packing_type, packing and max_segments_per_seq would have no effect on shards, which fill "
                      "every row. document_start_token keeps their documents apart");
  Require<UsageError>(config_.document_start_token < 0 || std::ranges::any_of(
                                                              parts_, [](const Part& p) { return p.survey.marks > 0; }),
                      "document_start_token={} would have no effect, as train_files {}", config_.document_start_token,
                      std::ranges::any_of(parts_, is_shards) ? "never has that token"
                                                             : "is text, whose documents are kept apart anyway");
}

void Dataset::CheckExamplesFit(const Part& part, const RowFacts& facts) const {
  if (!part.HasExamples() || facts.long_documents == 0 ||
      (config_.max_prompt_length > 0 && LongestExample() <= config_.max_target_length))
    return;
  const std::string_view lost = config_.use_dpo ? "before the answers differ" : "before the answer";
  Log("warning: {} of the {} {}s {} {} do not fit max_target_length={}{} and lose tokens{}. max_target_length={} holds "
      "all",
      facts.long_documents, facts.documents.value_or(0), facts.noun, training_ ? "in" : "held out in", part.named.name,
      config_.max_target_length, config_.use_dpo ? ", which holds the prompt twice and both answers," : "",
      facts.useless > 0 ? fmt::format(", {} of them cut {} and left out", facts.useless, lost) : "", LongestExample());
}

std::shared_ptr<Rows> Dataset::ShareDocuments(Part& part) const {
  const int64_t segments = config_.max_segments_per_seq;
  const PackOptions pack{.length = config_.max_target_length,
                         .packing = PackingOf(config_),
                         .max_segments = !config_.packing                  ? 1
                                         : config_.use_dpo && segments > 1 ? segments / 2
                                                                           : segments,
                         .truncate = config_.use_truncation,
                         .joined = !config_.reset_attention_mask,
                         .shuffle = training_ && config_.enable_data_shuffling,
                         .seed = static_cast<uint64_t>(config_.data_shuffle_seed),
                         .max_prompt = config_.max_prompt_length,
                         .held_out_share = config_.eval_fraction,
                         .held_out = !training_};
  std::shared_ptr<CacheEntry> index;
  if (part.corpus) {
    try {
      index = PackDocuments(*part.documents, pack);
    } catch (const DamagedCache& fault) {
      Log("warning: {}. They are made again", fault.what());
      part.documents = TokenizeSoundly(*part.corpus, options_);
      index = PackDocuments(*part.documents, pack);
    }
  }
  std::shared_ptr<CacheEntry> documents = ShareEntry(options_.cache, part.documents);
  auto rows = std::make_shared<PackedRows>(std::move(documents), ShareEntry(options_.cache, index));
  CheckExamplesFit(part, rows->facts());
  return rows;
}

// Shards are not copied: every process reads its rows from where they lie.
std::shared_ptr<Rows> Dataset::ShareShards(const Part& part) const {
  const int64_t instance_length = FromFirst(part.instance_length);
  Require<UsageError>(instance_length == 0 || instance_length == config_.max_target_length,
                      "{} is for rows of {} tokens, and max_target_length is {}. Set that, or build the index again",
                      config_.olmo_index_path, instance_length, config_.max_target_length);
  std::string names;
  if (part.shards) {
    for (const Shards::Shard& shard : part.shards->files()) names += shard.path.string() + '\0';
  }
  names = cluster::Broadcast(names);
  std::vector<Path> files;
  for (size_t at = 0; at < names.size(); at = names.find('\0', at) + 1) files.emplace_back(&names[at]);
  const int64_t raw_token_bytes = FromFirst(part.shards ? part.shards->raw_token_bytes() : 0);
  Shards shards = part.shards ? *part.shards : Shards(files, raw_token_bytes);
  const int64_t firsts = FromFirst(shards.tokens());
  Require(shards.tokens() == firsts, "{} and the rest have {} tokens here and {} on rank 0. Give all the same shards",
          files[0].string(), shards.tokens(), firsts);
  return std::make_shared<ShardRows>(
      std::move(shards), FromFirst(part.survey),
      ShardOptions{config_.max_target_length, config_.document_start_token, instance_length > 0,
                   instance_length > 0 && config_.olmo_apply_ngram_filter});
}

std::shared_ptr<RowBatches> Dataset::Batches(int64_t epochs) {
  parts_.resize(FromFirst(parts_.size()));
  std::vector<RowSource> sources;
  for (Part& part : parts_) {
    std::shared_ptr<Rows> rows = FromFirst(part.corpus.has_value()) ? ShareDocuments(part) : ShareShards(part);
    sources.push_back({std::move(rows), FromFirst(part.named.weight), part.named.name});
  }
  const int readers = GivenThreads(config_, "grain_num_threads", training_);
  return std::make_shared<RowBatches>(
      std::move(sources),
      RowOptions{config_.max_target_length, training_ && config_.enable_data_shuffling,
                 static_cast<uint64_t>(config_.data_shuffle_seed), epochs, readers < 0 ? 0 : std::max(readers, 1)});
}

}  // namespace weft
