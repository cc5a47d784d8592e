#include "weft/cli/help.h"

#include <algorithm>
#include <iostream>

#include "weft/base/error.h"
#include "weft/cli/commands.h"
#include "weft/config/derived.h"
#include "weft/config/other_keys.h"
#include "weft/config/reference.h"
#include "weft/config/words.h"

namespace weft {
namespace {

std::string SuggestCommand(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Command& command : Commands()) names.push_back(command.name);
  return DidYouMean(name, names);
}

std::string HelpOnTopic(const std::string& topic) {
  const auto command = std::ranges::find(Commands(), topic, &Command::name);
  if (command != Commands().end()) return Help(*command);
  if (topic == "keys") return KeyHelp("");
  if (const DerivedKey* key = FindDerivedKey(topic)) {
    return fmt::format("{} is derived. {} To change it, set {}.\n", topic, key->help, key->source);
  }
  if (const OtherKey* key = FindOtherKey(topic)) {
    return fmt::format("{} is a key of MaxText that {}, because {}.\n", topic,
                       key->refused ? "is refused away from its default" : "has no effect", key->why);
  }
  std::string keys = KeyHelp(topic);
  const std::string hint = SuggestCommand(topic).empty() ? SuggestKey(topic) : SuggestCommand(topic);
  Require<UsageError>(!keys.empty(), "no command or key is called {}{}", topic,
                      hint.empty() ? "; `weft --help` and `weft help keys` list them" : hint);
  return keys;
}

std::string Overview() {
  std::string text = "Weft trains and runs language models, from MaxText's configs.\n\nCommands:\n";
  for (const Command& command : Commands()) text += fmt::format("  {:<12}{}\n", command.name, command.summary);
  return text + "\n`weft help COMMAND` gives its usage and examples; `weft --version` gives the version.\n";
}

}  // namespace

std::string Help(const Command& command) {
  std::string text = fmt::format("{}\n\nUsage:\n{}\nExamples:\n{}", command.summary, command.usage, command.examples);
  if (command.keys.empty()) return text;
  text += "\nCommon keys:\n";
  for (const std::string_view key : Words(command.keys)) text += DescribeKey(key);
  return text + "\n`weft help keys` lists every key with its default, and `weft help WORD` those with that word.\n";
}

const Command& FindCommand(std::string_view name) {
  const auto command = std::ranges::find(Commands(), name, &Command::name);
  if (command != Commands().end()) return *command;
  const std::string hint = SuggestCommand(name);
  Fail<UsageError>("unknown command {}{}", name, hint.empty() ? "; `weft --help` lists them" : hint);
}

int HelpCommand(std::span<const std::string> args) {
  std::cout << (args.empty() ? Overview() : HelpOnTopic(args[0]));
  return 0;
}

}  // namespace weft
