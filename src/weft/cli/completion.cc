// A shell's script hands the line so far to `weft completion --of LINE`, which prints a candidate on each line: the
// whole word, a tab, and what it means. A last line of ":files" says that a file's name would do too.

#include <algorithm>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>

#include "weft/base/error.h"
#include "weft/cli/command_table.h"
#include "weft/cli/commands.h"
#include "weft/config/keys.h"
#include "weft/config/presets.h"
#include "weft/config/words.h"

namespace weft {
namespace {

// Bash replaces only what follows an equals sign, which is $2. With no candidates it completes files by itself.
constexpr std::string_view kBashScript = R"script(_weft() {
  local line=${COMP_LINE:0:COMP_POINT} candidate file
  local word=${line##* }
  COMPREPLY=()
  while IFS=$'\t' read -r candidate _; do
    if [[ $candidate != :files ]]; then
      if [[ $candidate == *= ]]; then compopt -o nospace 2>/dev/null; fi
      COMPREPLY+=("${candidate#"${word%"$2"}"}")
    elif ((${#COMPREPLY[@]})); then
      while IFS= read -r file; do COMPREPLY+=("$file"); done < <(compgen -f -- "$2")
    fi
  done < <("${1/#\~/$HOME}" completion --of "$line" 2>/dev/null)
}
complete -o default -F _weft weft
)script";

constexpr std::string_view kZshScript = R"script(#compdef weft
_weft() {
  local -a keys others
  local line files result=1
  for line in ${(f)"$(${~words[1]} completion --of "${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"}; do
    if [[ $line == :files ]]; then
      files=1
    elif [[ ${line%%$'\t'*} == *= ]]; then
      keys+=("${line/$'\t'/:}")
    else
      others+=("${${line%$'\t'}/$'\t'/:}")
    fi
  done
  _describe -t keys key keys -S '' && result=0
  _describe argument others && result=0
  if [[ -n $files ]]; then
    compset -P '*='
    _files && result=0
  fi
  return result
}
if [[ $funcstack[1] == _weft ]]; then _weft "$@"; else compdef _weft weft; fi
)script";

constexpr std::string_view kFishScript = R"script(function __weft_candidates
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    command $words[1] completion --of "$words $word" 2>/dev/null
end
complete -c weft -a '(__weft_candidates | string match -v :files)'
complete -c weft -f -n 'not contains :files (__weft_candidates)'
)script";

struct Candidates {
  std::map<std::string, std::string_view> words;
  bool files = false;
};

Strings SplitAtSpaces(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

// Of each form of the command, its words without brackets. Placeholders are in capitals.
std::vector<Strings> FormsOf(const Command& command) {
  std::vector<Strings> forms;
  std::istringstream lines{std::string(command.usage)};
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("  weft ")) continue;
    line = line.substr(0, line.find("   "));  // What follows is a remark.
    std::erase_if(line, [](char c) { return c == '[' || c == ']'; });
    forms.push_back(SplitAtSpaces(line));
  }
  return forms;
}

Candidates ValuesOf(const std::string& name) {
  const Key* key = FindKey(name);
  if (key == nullptr) return {.files = true};
  std::vector<std::string_view> values =
      Words(std::holds_alternative<bool Config::*>(key->field) ? "true|false" : key->rule.choices);
  if (name == "model_name") values = PresetNames();
  Candidates found;
  for (const std::string_view value : values) {
    if (!value.empty()) found.words[fmt::format("{}={}", name, value)];
  }
  found.files = found.words.empty();
  return found;
}

bool IsFlag(const std::string& word) { return word.starts_with('-'); }
bool IsLiteral(const std::string& word) { return word.find_first_not_of("abcdefghijklmnopqrstuvwxyz|") == word.npos; }

Candidates ArgumentsOf(const Command& command, const std::string& previous, const std::string& word) {
  Candidates found;
  bool open = false;  // Some form has a free argument after `previous`.
  bool takes_keys = false;
  for (const Strings& form : FormsOf(command)) {
    takes_keys = takes_keys || std::ranges::count(form, "KEY=VALUE") > 0;
    for (const std::string& flag : form) {
      if (IsFlag(word) && IsFlag(flag)) found.words[flag];
    }
    const auto at = std::ranges::find(form, previous);
    if (at == form.end() || at + 1 == form.end()) continue;
    const std::string& next = at[1];
    if (IsLiteral(next)) {
      for (const std::string_view choice : Words(next)) found.words[std::string(choice)];
    } else if (IsFlag(previous) && !IsFlag(next) && next != "KEY=VALUE") {
      return {.files = true};  // The flag's value.
    } else {
      open = true;
    }
  }
  if (IsFlag(word)) found.words["--help"];
  found.files = !IsFlag(word) && (open || found.words.empty());
  for (const Key& key : Keys()) {
    if (found.files && takes_keys) found.words[fmt::format("{}=", key.name)] = key.help;
  }
  return found;
}

// `before` are the words from the program's name on.
Candidates CandidatesFor(const Strings& before, const std::string& word) {
  Candidates found;
  const bool of_help = before.size() == 2 && before[1] == "help";
  if (before.size() < 2 || of_help) {
    for (const Command& command : Commands()) found.words[std::string(command.name)] = command.summary;
    if (!of_help && IsFlag(word)) found.words = {{"--help", ""}, {"--version", ""}};
    if (of_help) found.words["keys"];
    for (const Key& key : Keys()) {
      if (of_help && !word.empty()) found.words[std::string(key.name)] = key.help;
    }
    return found;
  }
  if (const size_t sign = word.find('='); sign != word.npos) return ValuesOf(word.substr(0, sign));
  const auto command = std::ranges::find(Commands(), before[1], &Command::name);
  return command == Commands().end() ? found : ArgumentsOf(*command, before.back(), word);
}

void PrintCandidates(const std::string& line) {
  const size_t start = line.rfind(' ') + 1;
  const std::string word = line.substr(start);
  const Candidates found = CandidatesFor(SplitAtSpaces(line.substr(0, start)), word);
  for (const auto& [candidate, meaning] : found.words) {
    if (candidate.starts_with(word)) std::cout << candidate << '\t' << meaning << '\n';
  }
  if (found.files) std::cout << ":files\n";
}

}  // namespace

int CompletionCommand(std::span<const std::string> args) {
  if (args.size() == 2 && args[0] == "--of") {
    PrintCandidates(args[1]);
  } else {
    Require<UsageError>(args.size() == 1 && Contains("bash|zsh|fish", args[0]),
                        "weft completion takes the name of a shell: bash, zsh or fish");
    std::cout << (args[0] == "bash" ? kBashScript : args[0] == "zsh" ? kZshScript : kFishScript);
  }
  return 0;
}

}  // namespace weft
