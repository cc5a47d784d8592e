#include "weft/pjrt/compile_options.h"

#include <algorithm>
#include <cstdint>
#include <sstream>

#include "weft/base/error.h"
#include "weft/base/wire_writer.h"

namespace weft::pjrt {
namespace {

using wire::Bytes;
using wire::Number;

// An OptionOverrideProto. XLA parses a string as the flag's own type, but not every version reads "true".
std::string Override(const std::string& value) {
  if (value == "true" || value == "false") return Number(/*bool_field*/ 2, value == "true" ? 1 : 0);
  return Bytes(/*string_field*/ 1, value);
}

}  // namespace

Flags ParseFlags(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '\\', ' ');  // Left by lines that a script continued.
  std::istringstream words(spaced);
  Flags flags;
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    Require<UsageError>(word.starts_with("--") && equals > 2 && equals < word.size() - 1,
                        "compile_xla_flags has '{}', but each flag is written --name=value", word);
    const std::string name = word.substr(2, equals - 2);
    Require<UsageError>(flags.emplace(name, word.substr(equals + 1)).second, "compile_xla_flags has --{} twice", name);
  }
  return flags;
}

std::string EncodeCompileOptions(std::span<const int> device_ids, const Flags& flags, bool tuple_arguments) {
  std::string replicas;
  for (const int id : device_ids) replicas += Number(/*replica_device_ids*/ 1, id);
  const std::string assignment = Number(/*replica_count*/ 1, std::ssize(device_ids)) +
                                 Number(/*computation_count*/ 2, 1) + Bytes(/*computation_devices*/ 3, replicas);
  const std::string build = Number(/*device_ordinal*/ 1, -1) + Number(/*num_replicas*/ 4, std::ssize(device_ids)) +
                            Number(/*num_partitions*/ 5, 1) + Bytes(/*device_assignment*/ 9, assignment);
  std::string options = Number(/*parameter_is_tupled_arguments*/ 2, tuple_arguments ? 1 : 0) +
                        Bytes(/*executable_build_options*/ 3, build);
  for (const auto& [name, value] : flags) {
    options += Bytes(/*env_option_overrides*/ 7, Bytes(/*key*/ 1, name) + Bytes(/*value*/ 2, Override(value)));
  }
  return options;
}

}  // namespace weft::pjrt
