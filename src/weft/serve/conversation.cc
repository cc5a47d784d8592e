#include "weft/serve/conversation.h"

#include <nlohmann/json.hpp>

#include "weft/base/base64.h"
#include "weft/config/words.h"
#include "weft/serve/api_error.h"

namespace weft {
namespace {

constexpr size_t kMostItems = 1 << 14;  // Messages, or the parts or calls of one.
constexpr size_t kMostTools = 512;

void TakeType(Fields& object, const char* only) {
  const Field type = object.Need("type");
  RequireOf(type.name, type.AsText() == only, "must be \"{}\", the only kind that Weft takes", only);
}

SentFile ImageOf(Fields& part) {
  Fields image(part.Need("image_url"));
  const Field url = image.Need("url");
  std::optional<std::string> bytes = FromDataUrl(url.AsText());
  RequireOf(url.name, bytes.has_value(),
            "must be the image itself in base64, as in data:image/png;base64,iVBOR... This server fetches no URL and "
            "reads no path");
  image.TakeNeutral("detail", R"(["auto", "high"])");
  image.Finish();
  return {MediumKind::kImage, url.name, std::move(*bytes)};
}

SentFile SoundOf(Fields& part) {
  Fields sound(part.Need("input_audio"));
  const Field data = sound.Need("data");
  std::optional<std::string> bytes = FromBase64(data.AsText());
  RequireOf(data.name, bytes.has_value(),
            "must be the sound's file in base64. This server fetches no URL and reads no path");
  sound.Take("format");  // The bytes tell.
  sound.Finish();
  return {MediumKind::kAudio, data.name, std::move(*bytes)};
}

std::string TextOf(const Config& config, const Field& content, std::vector<SentFile>& attachments) {
  if (!content.value.is_array()) return content.AsText();
  std::string text;
  bool after_text = false;
  for (const Field& item : content.Items(kMostItems)) {
    Fields part(item);
    const Field type = part.Need("type");
    const bool image = type.AsText() == "image_url";
    if (type.AsText() == "text") {
      text += (after_text ? "\n" : "") + part.Need("text").AsText();
    } else {
      RequireOf(type.name, image || type.AsText() == "input_audio", "must be text, image_url or input_audio");
      RequireOf(type.name, Has(config, image ? Sense::kVision : Sense::kAudio), "is {}, and this model takes no {}",
                type.AsText(), image ? "images" : "sound");
      RequireOf(item.name, std::ssize(attachments) < config.max_request_media,
                "is one too many: a request may have {} images and sounds", config.max_request_media);
      attachments.push_back(image ? ImageOf(part) : SoundOf(part));
      text += image ? config.image_placeholder : config.audio_placeholder;
    }
    after_text = type.AsText() == "text" && !text.empty();
    part.Finish();
  }
  return text;
}

// The API has the arguments as JSON text, and templates as an object.
Json CallOf(const Field& item) {
  Fields call(item);
  TakeType(call, "function");
  const std::string& id = call.Need("id").AsText();
  Fields function(call.Need("function"));
  const std::string& name = function.Need("name").AsText();
  const Field text = function.Need("arguments");
  Json arguments;
  try {
    arguments = text.AsText().empty() ? Json::object() : ParseJson(text.AsText());
  } catch (const Error& error) {
    RequireOf(text.name, false, "cannot be read: {}", error.what());
  }
  call.Take("index");  // OpenAI's client leaves these two in the messages that it puts together from a stream.
  function.Take("parsed_arguments");
  call.Finish();
  function.Finish();
  return {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

Json MessageOf(const Config& config, const Field& item, std::vector<SentFile>& attachments) {
  Fields fields(item);
  const Field role = fields.Need("role");
  RequireOf(role.name, Contains("system|developer|user|assistant|tool", role.AsText()),
            "must be system, developer, user, assistant or tool");
  const bool answer = role.AsText() == "assistant";
  const std::optional<Field> content = answer ? fields.Take("content") : fields.Need("content");
  Json message{{"role", role.AsText() == "developer" ? "system" : role.AsText()},
               {"content", content ? TextOf(config, *content, attachments) : ""}};
  for (const char* key : {"name", "tool_call_id", "reasoning_content"}) {
    if (const auto field = fields.Take(key)) message[key] = field->AsText();
  }
  if (const auto calls = fields.Take("tool_calls")) {
    for (const Field& call : calls->Items(kMostItems)) message["tool_calls"].push_back(CallOf(call));
  }
  for (const char* key : {"refusal", "audio", "function_call", "parsed"}) fields.TakeNeutral(key);
  fields.TakeNeutral("annotations", "[[]]");
  fields.Finish();
  return message;
}

std::string NameOfTool(const Field& item) {
  Fields tool(item);
  TakeType(tool, "function");
  Fields function(tool.Need("function"));  // The template gets all of it, whatever it holds.
  function.TakeNeutral("strict", "[false]");
  tool.Finish();
  return function.Need("name").AsText();
}

}  // namespace

ChatFields TakeConversation(const Config& config, Fields& request) {
  ChatFields chat;
  Json messages = Json::array();
  for (const Field& item : request.Need("messages").Items(kMostItems)) {
    messages.push_back(MessageOf(config, item, chat.attachments));
  }
  RequireOf("messages", !messages.empty(), "is empty");
  chat.conversation.messages = JsonText(messages);

  const std::optional<Field> tools = request.Take("tools");
  const std::optional<Field> choice = request.Take("tool_choice");
  RequireOf("tool_choice", !choice || choice->value == "auto" || choice->value == "none",
            "must be \"auto\" or \"none\": Weft cannot make a model call a tool");
  if (tools && !(choice && choice->value == "none")) {
    for (const Field& item : tools->Items(kMostTools)) chat.tools.push_back(NameOfTool(item));
    if (!chat.tools.empty()) chat.conversation.tools = JsonText(tools->value);
  }
  if (const auto variables = request.Take("chat_template_kwargs")) {
    RequireOf(variables->name, variables->value.is_object(), "must be an object");
    chat.conversation.variables = JsonText(variables->value);
  }
  return chat;
}

}  // namespace weft
