#include "weft/cli/text_arguments.h"

#include "weft/base/error.h"
#include "weft/config/layers.h"

namespace weft {

TextArguments ReadTextArguments(std::string_view command, std::span<const std::string> args, std::string_view usage) {
  Strings settings;
  Strings files;
  std::string output;
  for (size_t i = 0; i < args.size(); ++i) {
    const std::string& arg = args[i];
    if (arg == "-o" || arg == "--output") {
      ++i;
      Require<UsageError>(i < args.size() && !args[i].empty(), "{} needs a path. Usage: {}", arg, usage);
      output = args[i];
    } else {
      std::error_code ignored;
      const bool setting = arg.starts_with('-') || (arg.find('=') != std::string::npos && !exists(Path(arg), ignored));
      (setting || IsConfigFile(arg) ? settings : files).push_back(arg);
    }
  }
  Config config = LoadConfig(command, settings);
  if (!files.empty()) config.dataset_type = "text";
  config.train_files.insert(config.train_files.end(), files.begin(), files.end());
  return {config, output};
}

Corpus TrainingCorpus(const Config& config) {
  return Corpus({config.train_files, config.train_data_columns[0], config.text_encoding, config.base_output_directory,
                 config.max_bad_records});
}

}  // namespace weft
