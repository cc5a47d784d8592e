#include "weft/runtime/backend.h"

#include "weft/base/error.h"
#include "weft/runtime/run_once.h"

namespace weft {

std::unique_ptr<Backend> Backend::Part(int /*first*/, int /*count*/) const {
  Fail<UsageError>("the devices of {} cannot be split", Describe());
}

Buffer Backend::Zeros(const Type& type, Memory memory) {
  std::vector<Array> shards(devices().local.size());
  for (Array& shard : shards) shard = Array(type.dtype, type.shape);
  return Put(std::move(shards), memory);
}

Buffer Backend::Share(const Array& array) { return Put(std::vector(devices().local.size(), array), Memory::kDevice); }

std::vector<Array> Evaluate(Backend& backend, const Function& function, std::span<const Array> arguments) {
  std::vector<Buffer> inputs;
  for (const Array& argument : arguments) inputs.push_back(backend.Share(argument));
  const std::vector<Buffer> outputs = RunOnce(backend, function, inputs);
  std::vector<Array> results;
  for (const Buffer& output : outputs) results.push_back(output->Read());
  return results;
}

}  // namespace weft
