#include <algorithm>
#include <utility>

#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/pjrt/client.h"

namespace weft::pjrt {
namespace {

// PJRT's buffers never change, so a write or a run puts new ones in the place of the old.
class PresentArray final : public DeviceArray {
 public:
  PresentArray(std::shared_ptr<Client> client, std::vector<Array> shards, Memory memory)
      : client_(std::move(client)),
        type_{shards[0].dtype(), shards[0].shape()},
        memory_(memory),
        shards_(shards.size()) {
    for (int local = 0; local < std::ssize(shards); ++local) Write(local, std::exchange(shards[local], {}));
  }

  const Type& type() const { return type_; }
  Memory memory() const { return memory_; }
  DeviceBuffer& shard(size_t local) { return shards_[local]; }

  Array Read(int local) const override {
    Array array(type_.dtype, type_.shape);
    client_->Download(shards_.at(local), array);
    return array;
  }

  void Write(int local, const Array& shard) override {
    const Type given{shard.dtype(), shard.shape()};
    Require(given.Matches(type_), "{} cannot be written to {}", given, type_);
    shards_.at(local) = client_->Upload(shard, local, memory_);
  }

 private:
  std::shared_ptr<Client> client_;
  Type type_;
  Memory memory_;
  std::vector<DeviceBuffer> shards_;
};

PresentArray& Unwrap(const Buffer& buffer) { return dynamic_cast<PresentArray&>(*buffer); }

void CheckTypes(std::span<const Buffer> buffers, const Types& types) {
  Require(buffers.size() == types.size(), "{} arrays given for {} tensors", buffers.size(), types.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Type& given = Unwrap(buffers[i]).type();
    Require(given.Matches(types[i]), "array {} is {}, but the graph has {}", i, given, types[i]);
  }
}

// A base of PresentProgram, so that the client outlives all that the program holds.
struct ClientHolder {
  std::shared_ptr<Client> client;
};

std::shared_ptr<PJRT_Executable> ExecutableOf(const Plugin& plugin, const Loaded& loaded) {
  return plugin.Own(
      plugin.Ask(&PJRT_Api::PJRT_LoadedExecutable_GetExecutable, {.loaded_executable = loaded.get()}).executable);
}

class PresentProgram final : private ClientHolder, public Compiled {
 public:
  PresentProgram(const std::shared_ptr<Client>& owner, Loaded loaded, const Request& request, const Module& module,
                 CompileOptions options)
      : ClientHolder{owner},
        Compiled(owner->plugin(), ExecutableOf(owner->plugin(), loaded), request.graph_key),
        loaded_(std::move(loaded)),
        parameters_(module.parameters),
        results_(module.results),
        options_(std::move(options)) {
    Require(CountResults() == results_.size(), "{} has {} results, not {}", options_.name, CountResults(),
            results_.size());
  }

  void Run(std::span<const Buffer> arguments, std::span<const Buffer> results) override {
    Check(arguments, results);
    const size_t devices = client->devices().local.size();
    std::vector<PJRT_Buffer*> inputs;
    for (size_t local = 0; local < devices; ++local) {
      for (const Buffer& argument : arguments) inputs.push_back(Unwrap(argument).shard(local).get());
    }
    std::vector<DeviceBuffer> outputs = client->Execute(loaded_, options_.name, inputs, results.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      Unwrap(results[i % results.size()]).shard(i / results.size()) = std::move(outputs[i]);
    }
  }

 private:
  void Check(std::span<const Buffer> arguments, std::span<const Buffer> results) const {
    CheckTypes(arguments, parameters_);
    CheckTypes(results, results_);
    for (const auto& [result, parameter] : options_.donations) {
      Require(results[result] == arguments[parameter], "result {} must be the array of argument {}", result, parameter);
    }
    for (int i = 0; i < std::ssize(arguments); ++i) {
      const bool on_host = Unwrap(arguments[i]).memory() == Memory::kHost;
      Require(on_host == (std::ranges::count(options_.on_host, i) > 0), "argument {} of {} must {}be on the host", i,
              options_.name, on_host ? "not " : "");
    }
  }

  Loaded loaded_;
  Types parameters_, results_;
  CompileOptions options_;
};

class PresentBackend final : public Backend {
 public:
  PresentBackend(Options options, std::shared_ptr<Client> client)
      : options_(std::move(options)), client_(std::move(client)) {}

  std::string Describe() const override { return client_->compiler().Describe(); }
  const Devices& devices() const override { return client_->devices(); }
  const std::vector<DeviceInfo>& device_list() const override { return client_->compiler().devices(); }
  stablehlo::Target target() const override { return client_->compiler().target(); }
  int64_t total_bytes() const override { return client_->MeasureMemory().total; }
  int64_t available_bytes() const override { return client_->MeasureMemory().available; }

  std::unique_ptr<Program> CompileModule(const Module& module, const CompileOptions& options) override {
    const Request request = client_->compiler().Prepare(module, options.name);
    const auto program = [&](Loaded loaded) {
      return std::make_unique<PresentProgram>(client_, std::move(loaded), request, module, options);
    };
    if (!options_.saved_step.empty() && options.name == "train_step") return program(LoadSavedStep(request));
    // XLA writes its dumps only as it compiles.
    if (options_.cache.empty() || !options_.dump.empty()) return program(client_->Compile(request, options.name));

    const std::string key = Fingerprint({request.graph_key, request.options, client_->Identity()});
    const Path entry = options_.cache / fmt::format("weft-{}-{}", options.name, key);
    // GPUs share the tuning of a module between processes, so that if one compiles, all must.
    if (Loaded cached = LoadCached(entry, key); AllAgree(cached != nullptr)) return program(std::move(cached));
    auto compiled = program(client_->Compile(request, options.name));
    try {
      if (options_.alone || cluster::RankOnMachine() == 0) WriteSaved(entry, {key, compiled->Serialize()});
    } catch (const Error& error) {
      Log("warning: {} will be compiled again next time: {}. Check jax_cache_dir", options.name, error.what());
    }
    return compiled;
  }

  Buffer Put(std::vector<Array> shards, Memory memory) override {
    Require(shards.size() == devices().local.size(), "{} shards given for {} devices", shards.size(),
            devices().local.size());
    return std::make_shared<PresentArray>(client_, std::move(shards), memory);
  }

  std::unique_ptr<weft::Backend> Part(int first, int count) const override {
    const int64_t own = std::ssize(devices().local);
    Require(first >= 0 && count > 0 && first + count <= own, "this process has only {} devices", own);
    return std::make_unique<PresentBackend>(options_, std::make_shared<Client>(*client_, options_, first, count));
  }

 private:
  bool AllAgree(bool mine) const { return options_.alone ? mine : !cluster::Any(!mine); }

  Loaded LoadCached(const Path& entry, const std::string& key) const {
    std::error_code ignored;
    if (!std::filesystem::exists(entry, ignored)) return nullptr;
    try {
      const Saved saved = ReadSaved(entry);
      Require(saved.key == key, "{} holds another executable", entry.string());
      return client_->Load(saved.bytes);
    } catch (const Error& error) {
      Log("note: compiling again, as the cache is of no use: {}", error.what());
      return nullptr;
    }
  }

  Loaded LoadSavedStep(const Request& request) const {
    try {
      const Saved saved = ReadSaved(options_.saved_step);
      Require(saved.key == request.graph_key, "{} was compiled for another graph or other devices",
              options_.saved_step.string());
      Loaded loaded = client_->Load(saved.bytes);
      Log("Loaded the compiled step from {}", options_.saved_step.string());
      return loaded;
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      Fail(
          "compiled_trainstep_file: {}. Run `weft compile` with this run's keys, vocab_size among them, and the same "
          "Weft and plugin; or leave compiled_trainstep_file out",
          error.what());
    }
  }

  Options options_;
  std::shared_ptr<Client> client_;
};

}  // namespace

std::unique_ptr<Backend> Open(const Options& options) {
  return std::make_unique<PresentBackend>(options, std::make_shared<Client>(options));
}

}  // namespace weft::pjrt
