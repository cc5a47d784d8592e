#include "weft/cli/export.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "weft/base/error.h"
#include "weft/cli/commands.h"
#include "weft/cli/model_arguments.h"
#include "weft/pretrained/export.h"
#include "weft/pretrained/gguf/export.h"
#include "weft/pretrained/orbax_export.h"
#include "weft/pretrained/peft.h"

namespace weft {
namespace {

struct ExportFormat {
  std::string_view name;
  void (*write)(Config config, const Pretrained& model, const Path& destination);
};

constexpr ExportFormat kFormats[] = {
    {"hf", Export}, {"orbax", ExportOrbax}, {"gguf", ExportGguf}, {"peft", ExportPeft}};

// Takes --format NAME, or --format=NAME, out of the arguments.
std::string TakeFormat(Strings& args) {
  const auto is_option = [](const std::string& arg) { return arg == "--format" || arg.starts_with("--format="); };
  auto option = std::ranges::find_if(args, is_option);
  if (option == args.end()) return "hf";
  if (*option == "--format" && option + 1 != args.end()) option = args.erase(option);
  std::string name = option->starts_with("--format=") ? option->substr(option->find('=') + 1) : *option;
  args.erase(option);
  return std::ranges::none_of(args, is_option) ? name : "";
}

const ExportFormat& FormatNamed(std::string_view name, std::string_view option) {
  const ExportFormat* format = std::ranges::find(kFormats, name, &ExportFormat::name);
  Require<UsageError>(format != std::end(kFormats), "{} takes one of {}", option,
                      fmt::join(std::views::transform(kFormats, &ExportFormat::name), ", "));
  return *format;
}

}  // namespace

void ExportAs(std::string_view format, Config config, const Pretrained& model, const Path& destination) {
  // Sixteen bits would round much of a merged adapter away.
  if (config.lora_rank + config.lora_frozen_rank > 0 && !config.IsSet("weight_dtype")) config.weight_dtype = "float32";
  FormatNamed(format, "the format").write(config, model, destination);
}

int ExportCommand(std::span<const std::string> args) {
  Strings rest(args.begin(), args.end());
  const ExportFormat& format = FormatNamed(TakeFormat(rest), "--format");
  Require<UsageError>(
      rest.size() >= 2 && !rest[1].empty() && !rest[1].starts_with('-') && rest[1].find('=') == std::string::npos,
      "name the model and then a new folder, as in `weft export out/a my-model`");
  const Path destination = rest[1];
  rest.erase(rest.begin() + 1);
  const auto [config, model] = ReadModelArguments("export", rest);
  ExportAs(format.name, config, *model, destination);
  return 0;
}

}  // namespace weft
