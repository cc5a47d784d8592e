#include "weft/train/methods/method.h"

#include <fmt/ranges.h>

#include <ranges>

#include "weft/train/methods/distillation.h"

namespace weft {
namespace {

std::map<std::string, Method>& Objectives() {
  static std::map<std::string, Method> objectives;
  return objectives;
}

Method ObjectiveNamed(const std::string& name) {
  if (Objectives().contains(name)) return Objectives().at(name);
  Require<UsageError>(Objectives().empty(), "there is no objective={}. This program has {}", name,
                      fmt::join(std::views::keys(Objectives()), ", "));
  Fail<UsageError>("objective={} needs the program that registers it, and this one registers none", name);
}

}  // namespace

void RegisterObjective(const std::string& name, Method method) {
  Require<UsageError>(!name.empty() && method.terms != nullptr, "an objective needs a name and its terms");
  Require<UsageError>(method.extras.empty(), "the objective {} asks for extras, which no data would fill", name);
  Require<UsageError>(Objectives().emplace(name, std::move(method)).second, "the objective {} is registered twice",
                      name);
}

Method MethodOf(const Config& config) {
  if (!config.objective.empty()) return ObjectiveNamed(config.objective);
  if (config.use_dpo) return PreferenceMethod();
  if (config.use_distillation) return DistillationMethod(config);
  if (config.use_grpo) return GrpoMethod();
  return LanguageMethod();
}

}  // namespace weft
