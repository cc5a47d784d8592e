#include <fmt/ranges.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <vector>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/cli/commands.h"
#include "weft/cli/text_arguments.h"
#include "weft/data/train_tokenizer.h"
#include "weft/train/dataset.h"

namespace weft {
namespace {

constexpr std::string_view kTrainUsage = "weft tokenizer train [CONFIG.yml] [FILE...] [key=value...] [-o PATH]";
constexpr std::string_view kEncodeUsage = "weft tokenizer encode TOKENIZER [--add-special-tokens] < TEXT";
constexpr std::string_view kDecodeUsage = "weft tokenizer decode TOKENIZER < IDS";

bool Exists(const Path& path) {
  std::error_code ignored;
  return exists(path, ignored);
}

void Train(std::span<const std::string> args) {
  auto [config, output] = ReadTextArguments("tokenizer", args, kTrainUsage);
  if (!output.empty()) config.tokenizer_path = output;
  Require<UsageError>(!Source::IsHub(config.tokenizer_path), "cannot write to {}. Name a local folder with -o",
                      config.tokenizer_path);
  Require<UsageError>(!config.train_files.empty(), "name the text to learn from. Usage: {}", kTrainUsage);

  Path file = config.tokenizer_path.empty() ? config.RunFolder() : Path(config.tokenizer_path);
  if (file.extension() != ".json") file /= "tokenizer.json";
  const Path folder = absolute(file).parent_path();
  // A config that is there already would be overwritten, or else be loaded with the new tokenizer.
  for (const Path& taken : {file, file.parent_path() / "tokenizer_config.json"}) {
    Require<UsageError>(!Exists(taken),
                        "{} exists, and a model may depend on it. Remove it, or name another folder with -o",
                        taken.string());
  }

  const Corpus corpus = TrainingCorpus(config);
  MakeFolder(folder);
  const Tokenizer tokenizer = TrainTokenizer(corpus, config.vocab_size, SampleBytes(config));
  file.filename() == "tokenizer.json" ? tokenizer.Save(folder) : WriteFile(file, tokenizer.json());
  if (tokenizer.size() < config.vocab_size) {
    Log("note: the text has too few repeats for vocab_size={}, so the tokenizer is smaller", config.vocab_size);
  }
  std::cout << fmt::format("Wrote {}: {} tokens, from {} of text\n", file.string(), tokenizer.size(),
                           DescribeBytes(corpus.bytes()));
}

std::string ReadInput() {
  std::string input;
  char block[1 << 16];
  while (std::feof(stdin) == 0) {
    input.append(block, std::fread(block, 1, sizeof block, stdin));
    if (std::ferror(stdin) != 0) Fail("cannot read standard input: {}", std::strerror(errno));
  }
  return input;
}

Tokenizer LoadNamed(std::span<const std::string> args, std::string_view usage) {
  for (const std::string& arg : args)
    Require<UsageError>(!arg.starts_with('-'), "unknown option {}. Usage: {}", arg, usage);
  Require<UsageError>(args.size() == 1, "name one tokenizer; the rest comes from standard input. Usage: {}", usage);
  return Tokenizer::Load(args[0]);
}

void Encode(Strings args) {
  const bool special = std::erase(args, "--add-special-tokens") > 0;
  const Tokenizer tokenizer = LoadNamed(args, kEncodeUsage);
  const std::string text = ReadInput();
  std::cout << fmt::format("{}\n",
                           fmt::join(special ? tokenizer.EncodeWithSpecialTokens(text) : tokenizer.Encode(text), " "));
}

std::vector<int32_t> ParseIds(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  std::vector<int32_t> ids;
  for (size_t at = text.find_first_not_of(kSpace); at != text.npos; at = text.find_first_not_of(kSpace, at)) {
    const std::string_view word = text.substr(at, text.find_first_of(kSpace, at) - at);
    const auto [end, fault] = std::from_chars(word.data(), word.data() + word.size(), ids.emplace_back());
    Require(fault == std::errc() && end == word.data() + word.size(),
            "item {} of the input, {:?}, is not a token id. Give whole numbers, separated by spaces", ids.size(),
            word.substr(0, 40));
    at += word.size();
  }
  return ids;
}

void Decode(std::span<const std::string> args) {
  const Tokenizer tokenizer = LoadNamed(args, kDecodeUsage);
  std::cout << tokenizer.Decode(ParseIds(ReadInput()));
}

}  // namespace

int TokenizerCommand(std::span<const std::string> args) {
  const std::string verb = args.empty() ? "" : args[0];
  if (verb == "encode") {
    Encode({args.begin() + 1, args.end()});
  } else if (verb == "decode") {
    Decode(args.subspan(1));
  } else if (verb == "train") {
    Train(args.subspan(1));
  } else {
    Fail<UsageError>("usage:\n  {}\n  {}\n  {}", kEncodeUsage, kDecodeUsage, kTrainUsage);
  }
  return 0;
}

}  // namespace weft
