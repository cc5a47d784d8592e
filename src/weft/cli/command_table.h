#pragma once

#include <span>
#include <string>
#include <string_view>

namespace weft {

struct Command {
  std::string_view name;
  int (*run)(std::span<const std::string> args);
  std::string_view summary;
  std::string_view usage;     // Completion takes the flags and subcommands from its lines that start with weft.
  std::string_view examples;  // The tests run them, in the table's order and in one folder.
  std::string_view keys;      // Those that its help describes, as "a|b".
  bool spans_processes = false;
};

std::span<const Command> Commands();

}  // namespace weft
