#pragma once

#include "weft/cli/command_table.h"

namespace weft {

std::string Help(const Command& command);

// Throws a UsageError if there is none.
const Command& FindCommand(std::string_view name);

}  // namespace weft
