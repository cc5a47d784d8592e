#include "weft/train/data_sources.h"

#include "weft/config/data_keys.h"
#include "weft/data/olmo_index.h"
#include "weft/data/tfds.h"
#include "weft/hub/dataset.h"

namespace weft {
namespace {

class SourceFinder {
 public:
  SourceFinder(const Config& config, DataUse use, bool whole)
      : c_(config), training_(use == DataUse::kTraining || config.eval_fraction > 0), whole_(whole) {}

  std::vector<DataSource> Find() const {
    const std::string_view key = training_ ? TrainDataKey(c_) : EvalDataKey(c_);
    if (key == "olmo_index_path") return {FromOlmoIndex()};
    if (key == "hf_path") return {FromHub()};
    if (key == "dataset_path") return {FromTfds()};
    const bool grain = key.starts_with("grain_");
    const Strings items =
        grain ? Strings{Pick(c_.grain_train_files, c_.grain_eval_files)} : Pick(c_.train_files, c_.eval_files);
    std::vector<DataSource> sources;
    for (Ingredient& part : key == "grain_train_mixture_config_path" ? ReadMixture(c_.grain_train_mixture_config_path)
                                                                     : ParseMixture(key, items)) {
      if (part.patterns[0].starts_with("hf://")) {
        part.patterns = Names(FindDataset({.path = "parquet", .files = part.patterns, .token = c_.hf_access_token}));
      }
      sources.push_back(FromFiles(std::move(part), grain && c_.IsSet("grain_file_type") ? c_.grain_file_type : ""));
    }
    return sources;
  }

 private:
  template <class T>
  T Pick(const T& training, const T& evaluation) const {
    return training_ ? training : evaluation;
  }

  static Strings Names(const DatasetFiles& found) { return {found.files.begin(), found.files.end()}; }

  DataSource FromFiles(Ingredient part, const std::string& format) const {
    DataSource source{std::move(part)};
    if (const std::vector<Path> shards = FindShards(source.named.patterns); !shards.empty()) {
      source.shards.emplace(shards, c_.npy_dtype == "uint16" ? 2 : 4);
    } else {
      const Strings columns = NamedColumns(c_, Pick(DataUse::kTraining, DataUse::kEvaluation));
      source.corpus = Corpus({source.named.patterns, columns.empty() ? "text" : columns[0], c_.text_encoding,
                              c_.base_output_directory, c_.max_bad_records, format, whole_});
    }
    return source;
  }

  DataSource FromHub() const {
    const std::string files = Pick(c_.hf_train_files, c_.hf_eval_files);
    std::string split = Pick(c_.train_split, c_.hf_eval_split);
    if (split.empty() && files.empty()) split = Pick(c_.train_split, c_.eval_split);
    const DatasetFiles found = FindDataset({c_.hf_path, c_.hf_name, c_.hf_data_dir,
                                            files.empty() ? Strings() : Strings{files}, split, c_.hf_access_token});
    return FromFiles({c_.hf_path, Names(found)}, found.format);
  }

  DataSource FromTfds() const {
    const std::string name = Pick(c_.dataset_name, c_.eval_dataset_name);
    return FromFiles({name, FindTfdsFiles(c_.dataset_path, name, Pick(c_.train_split, c_.eval_split))}, "");
  }

  DataSource FromOlmoIndex() const {
    const auto index = OlmoIndex::Read(c_.olmo_index_path, c_.olmo_path_remap_from, c_.olmo_path_remap_to);
    return {.named = {c_.olmo_index_path}, .shards = index.Open(), .instance_length = index.length};
  }

  const Config& c_;
  bool training_;
  bool whole_;
};

}  // namespace

Strings NamedColumns(const Config& config, DataUse use) {
  const auto named = [](const Strings& columns, bool is_set) {
    return is_set || columns != Strings{"text"} ? columns : Strings();
  };
  const Strings train = named(config.train_data_columns, config.IsSet("train_data_columns"));
  const Strings eval = named(config.eval_data_columns, config.IsSet("eval_data_columns"));
  return use == DataUse::kTraining || config.eval_fraction > 0 || (eval.empty() && ReadsExamples(config)) ? train
                                                                                                          : eval;
}

std::vector<DataSource> FindSources(const Config& config, DataUse use, bool whole) {
  return SourceFinder(config, use, whole).Find();
}

}  // namespace weft
