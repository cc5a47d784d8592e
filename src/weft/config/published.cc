#include "weft/config/published.h"

#include <utility>

namespace weft {
namespace {

constexpr std::pair<std::string_view, std::string_view> kRepositories[] = {
    {"deepseek2-16b", "deepseek-ai/DeepSeek-V2-Lite"},
    {"deepseek3-671b", "deepseek-ai/DeepSeek-V3"},
    {"deepseek3.2-671b", "deepseek-ai/DeepSeek-V3.2"},
    {"deepseek4-284b", "deepseek-ai/DeepSeek-V4-Flash"},
    {"gemma2-27b", "google/gemma-2-27b"},
    {"gemma2-2b", "google/gemma-2-2b"},
    {"gemma2-9b", "google/gemma-2-9b"},
    {"gemma3-12b", "google/gemma-3-12b-it"},
    {"gemma3-27b", "google/gemma-3-27b-it"},
    {"gemma3-4b", "google/gemma-3-4b-it"},
    {"gemma4-26b", "google/gemma-4-26b-a4b-it"},
    {"gemma4-31b", "google/gemma-4-31b-it"},
    {"gemma4-e2b", "google/gemma-4-E2B-it"},
    {"gemma4-e4b", "google/gemma-4-E4B-it"},
    {"gpt-oss-120b", "unsloth/gpt-oss-120b-BF16"},
    {"gpt-oss-20b", "unsloth/gpt-oss-20b-BF16"},
    {"llama3.1-405b", "meta-llama/Llama-3.1-405B"},
    {"llama3.1-70b", "meta-llama/Llama-3.1-70B"},
    {"llama3.1-70b-Instruct", "meta-llama/Llama-3.1-70B-Instruct"},
    {"llama3.1-8b", "meta-llama/Llama-3.1-8B"},
    {"llama3.1-8b-Instruct", "meta-llama/Llama-3.1-8B-Instruct"},
    {"mistral-7b", "mistralai/Mistral-7B-v0.1"},
    {"mixtral-8x22b", "mistralai/Mixtral-8x22B-Instruct-v0.1"},
    {"mixtral-8x7b", "mistralai/Mixtral-8x7B-Instruct-v0.1"},
    {"olmo3-32b", "allenai/Olmo-3-32B-Think"},
    {"olmo3-7b", "allenai/Olmo-3-7B-Instruct"},
    {"olmo3-7b-pt", "allenai/Olmo-3-1025-7B"},
    {"qwen2.5-1.5b", "Qwen/Qwen2.5-1.5B-Instruct"},
    {"qwen2.5-14b", "Qwen/Qwen2.5-14B-Instruct"},
    {"qwen2.5-7b", "Qwen/Qwen2.5-7B-Instruct"},
    {"qwen3-0.6b", "Qwen/Qwen3-0.6B"},
    {"qwen3-14b", "Qwen/Qwen3-14B"},
    {"qwen3-235b-a22b", "Qwen/Qwen3-235B-A22B-Thinking-2507"},
    {"qwen3-30b-a3b", "Qwen/Qwen3-30B-A3B-Thinking-2507"},
    {"qwen3-30b-a3b-base", "Qwen/Qwen3-30B-A3B-Base"},
    {"qwen3-32b", "Qwen/Qwen3-32B"},
    {"qwen3-480b-a35b", "Qwen/Qwen3-Coder-480B-A35B-Instruct"},
    {"qwen3-4b", "Qwen/Qwen3-4B"},
    {"qwen3-4b-thinking-2507", "Qwen/Qwen3-4B-Thinking-2507"},
    {"qwen3-8b", "Qwen/Qwen3-8B"},
    {"qwen3-next-80b-a3b", "Qwen/Qwen3-Next-80B-A3B-Instruct"},
    {"qwen3-omni-30b-a3b", "Qwen/Qwen3-Omni-30B-A3B-Instruct"},
    {"qwen3-vl-2b", "Qwen/Qwen3-VL-2B-Instruct"},
    {"qwen3-vl-30b-a3b", "Qwen/Qwen3-VL-30B-A3B-Instruct"},
    {"qwen3-vl-4b", "Qwen/Qwen3-VL-4B-Instruct"},
    {"qwen3.5-35b-a3b", "Qwen/Qwen3.5-35B-A3B"},
    {"qwen3.5-397b-a17b", "Qwen/Qwen3.5-397B-A17B"},
};

}  // namespace

std::string PublishedWeights(std::string_view model_name) {
  for (const auto& [name, repository] : kRepositories) {
    if (name == model_name) return "hf://" + std::string(repository);
  }
  return "";
}

}  // namespace weft
