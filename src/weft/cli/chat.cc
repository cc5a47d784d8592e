#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/text.h"
#include "weft/chat/chat_template.h"
#include "weft/cli/commands.h"
#include "weft/cli/model_arguments.h"
#include "weft/cluster/output.h"
#include "weft/inference/engine.h"
#include "weft/inference/prompt_media.h"
#include "weft/jinja/json.h"
#include "weft/jinja/strings.h"
#include "weft/media/placeholders.h"

namespace weft {
namespace {

// A byte past the limit, so that the reader of messages refuses it.
std::string ReadTemplateInput() {
  std::string text(jinja::kMostTextBytes + 1, '\0');
  text.resize(std::cin.read(text.data(), std::ssize(text)).gcount());
  return text;
}

ChatTemplate OpenTemplate(const std::string& name, Config config) {
  if (Source::IsHub(name) || Inspect(name).is_folder()) {
    const bool has_tokenizer = Source::IsHub(name) || Inspect(Path(name) / "tokenizer_config.json").exists();
    return {has_tokenizer ? Tokenizer::Load(name) : TokenizerFor(config, *Pretrained::Open(name, config)), config};
  }
  if (name.ends_with(".json")) return {ReadText(name, jinja::kMostTextBytes), config};
  Require<UsageError>(!GivenChatTemplate(config),
                      "{} is the template, so leave out chat_template and chat_template_path", name);
  config.chat_template_path = name;
  if (!config.tokenizer_path.empty()) return {Tokenizer::Load(config.tokenizer_path), config};
  const std::string source = *GivenChatTemplate(config);
  for (const char* token : {"bos_token", "eos_token"}) {
    if (source.find(token) == std::string::npos || config.chat_template_kwargs.find(token) != std::string::npos)
      continue;
    Log("warning: {} is empty here. tokenizer_path or chat_template_kwargs gives it", token);
  }
  return {R"({"bos_token": "", "eos_token": ""})", config};
}

void RenderInput(std::span<const std::string> args) {
  std::string name;
  Conversation conversation;
  Strings settings;
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i] == "--no-generation-prompt") {
      conversation.add_generation_prompt = false;
    } else if (args[i] == "--render" || args[i] == "--tools") {
      Require<UsageError>(i + 1 < args.size(), "name a file after {}", args[i]);
      ++i;
      if (args[i - 1] == "--render") name = args[i];
      if (args[i - 1] == "--tools") conversation.tools = ReadText(args[i], jinja::kMostTextBytes) + "\n";
    } else {
      settings.push_back(args[i]);
    }
  }
  const Config config = LoadConfig("chat", settings);
  Require<UsageError>(config.system_prompt.empty(),
                      "--render takes the system message among the others, not from system_prompt");
  const ChatTemplate chat = OpenTemplate(name, config);
  conversation.messages = ReadTemplateInput();
  cluster::Print(chat.Render(conversation).text);
}

// The next line that is not blank, joined to those after it while it ends in a backslash.
std::optional<std::string> ReadMessage(bool interactive) {
  std::string message;
  for (std::string line;
       (!interactive || std::cerr << (message.empty() ? "> " : ". ")) && std::getline(std::cin, line);) {
    if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    Require(ScanUtf8(line).valid == line.size(), "standard input is not UTF-8");
    message += line;
    if (line.ends_with('\\')) {
      message.back() = '\n';
    } else if (jinja::Strip(message).empty()) {
      message.clear();
    } else {
      break;
    }
  }
  return message.empty() ? std::nullopt : std::optional(message);
}

jinja::Value Message(const char* role, const std::string& content) {
  return jinja::Value(jinja::Entries{{"role", role}, {"content", content}});
}

// Prints the answer as it comes. The engine still has the pages of the earlier turns.
std::string Answer(const Config& config, const ChatTemplate& chat, Engine& engine, const jinja::List& messages,
                   std::span<const Medium> media) {
  EngineRequest request = RequestOf(config);
  const std::string text = chat.Render({.messages = ToJson(jinja::Value(messages))}).text;
  request.prompt = engine.tokenizer().Encode(media.empty() ? text : ExpandPlaceholders(config, text, media));
  request.media = MediaOfPrompt(config, engine.tokenizer(), request.prompt, media);
  request.place = Place::kStart;
  if (!config.IsSet("max_new_tokens")) request.max_tokens = engine.max_length();
  Require(
      std::ssize(request.prompt) < engine.max_length(),
      "the conversation has {} tokens, and the context holds {}. Start again with /clear, or raise max_target_length",
      request.prompt.size(), engine.max_length());
  engine.Add(std::move(request));
  std::string answer;
  while (!engine.idle()) {
    for (const EngineOutput& output : engine.Step()) {
      Require(output.finish != Finish::kError, "{}", output.error);
      answer += output.text;
      cluster::Print(output.finish == Finish::kNotYet ? output.text : output.text + "\n");
      if (output.finish == Finish::kLength)
        Log("warning: the answer was cut at max_new_tokens, or where the context ends");
    }
  }
  return answer;
}

void Talk(std::span<const std::string> args) {
  const auto [config, model] = ReadModelArguments("chat", args);
  const ChatTemplate chat(TokenizerFor(config, *model), config);
  const std::vector<Medium> media = LoadPromptMedia(config);
  const std::unique_ptr<Engine> engine = OpenEngine(config, *model);
  const bool interactive = isatty(STDIN_FILENO) != 0;
  if (interactive) Log("/clear starts again, and Ctrl-D ends. A line that ends in \\ goes on.");
  const jinja::List opening =
      config.system_prompt.empty() ? jinja::List{} : jinja::List{Message("system", config.system_prompt)};
  jinja::List messages = opening;
  while (const std::optional<std::string> text = ReadMessage(interactive)) {
    if (*text == "/clear") {
      messages = opening;
      continue;
    }
    messages.push_back(
        Message("user", messages.size() == opening.size() ? WithMediaFirst(config, *text, media) : *text));
    try {
      messages.push_back(Message("assistant", Answer(config, chat, *engine, messages, media)));
    } catch (const Error& error) {
      if (!interactive || !engine->idle()) throw;
      Log("error: {}", error.what());
      messages.pop_back();
    }
  }
}

}  // namespace

int ChatCommand(std::span<const std::string> args) {
  (std::ranges::count(args, "--render") > 0 ? RenderInput : Talk)(args);
  return 0;
}

}  // namespace weft
