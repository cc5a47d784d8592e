#include "serve/served.h"
#include "support/seeing.h"
#include "weft/base/base64.h"
#include "weft/inference/generate.h"

namespace weft {
namespace {

using testing::HasSubstr;

class ServedMedia : public testing::Test {
 protected:
  static std::unique_ptr<Pretrained> OpenIn(const Path& folder) {
    CopySeeingModel("qwen3_omni_moe", folder);
    return Pretrained::Open(folder);
  }

  static Config ConfigFor(const Pretrained& model, Strings keys) {
    keys.insert(keys.end(), {"use_multimodal=true", "max_target_length=200", "image_min_pixels=16",
                             "pagedattn_tokens_per_page=4", "max_request_media=3", "max_new_tokens=6"});
    Config config = ServeConfig(keys);
    AdoptModel(config, model.config());
    return config;
  }

  static std::string PathOf(const char* name) { return Fixture("media/files") / name; }
  static std::string Coded(const char* name) { return ToBase64(ReadFile(PathOf(name), 1 << 20)); }
  static json Text(const std::string& text) { return {{"type", "text"}, {"text", text}}; }
  static json Url(const std::string& url) { return {{"type", "image_url"}, {"image_url", {{"url", url}}}}; }
  static json Picture(const char* name) { return Url("data:image/png;base64," + Coded(name)); }
  static json Ask(const std::vector<json>& parts) {
    return {{"messages", {{{"role", "user"}, {"content", parts}}}}, {"temperature", 0}, {"logprobs", true}};
  }

  json Refusal(const std::vector<json>& parts) const {
    const Response response = served_.Post(kChat, Ask(parts).dump());
    EXPECT_EQ(response.status, 400);
    return response.Json().at("error");
  }

  const TempFolder folder_;
  const std::unique_ptr<Pretrained> model_ = OpenIn(folder_.path());
  const Config config_ = ConfigFor(*model_, {});
  const std::unique_ptr<Engine> engine_ = OpenEngine(config_, *model_);
  Served served_{config_, *engine_};
};

TEST_F(ServedMedia, AnswersAsDecodeDoesForTheSameFiles) {
  const auto first_score = [&](const char* picture) {
    const json sound{{"type", "input_audio"}, {"input_audio", {{"data", Coded("stereo.wav")}, {"format", "wav"}}}};
    const json body =
        served_.Ok(kChat, Ask({Text("Is "), Picture(picture), Text(" like "), sound, Picture("tiny.png")}));
    return body["choices"][0]["logprobs"]["content"][0]["logprob"].get<float>();
  };
  std::string line;
  Generate(ConfigFor(*model_, {"prompt=Is <|image|> like <|audio|><|image|>", "return_log_prob=true",
                               "image_path=" + PathOf("rgb.png") + "," + PathOf("tiny.png"),
                               "audio_path=" + PathOf("stereo.wav")}),
           *model_, [&](std::string_view text) { line += text; });
  EXPECT_EQ(first_score("rgb.png"), json::parse(line)["log_probs"][0].get<float>());
  EXPECT_NE(first_score("turned6.jpg"), first_score("rgb.png"));
}

TEST_F(ServedMedia, TakesOnlyWhatTheRequestHoldsAndWithinLimits) {
  // Both are there to be had: the server's own page, and a picture.
  for (const std::string& url : {fmt::format("http://127.0.0.1:{}/health", served_.port()), PathOf("rgb.png"),
                                 "file://" + PathOf("rgb.png"), std::string("data:image/png;base64,?")}) {
    const json error = Refusal({Url(url)});
    EXPECT_THAT(error["message"].get<std::string>(), HasSubstr("fetches no URL and reads no path"));
    EXPECT_EQ(error["param"], "messages[0].content[0].image_url.url");
  }
  EXPECT_THAT(served_.Get("/metrics").body, testing::Not(HasSubstr("/health")));

  const json tiny = Picture("tiny.png");
  EXPECT_EQ(Refusal({tiny, Url("data:image/png;base64,AAAA")})["param"], "messages[0].content[1].image_url.url");
  EXPECT_EQ(Refusal({tiny, tiny, tiny, tiny})["param"], "messages[0].content[3]");
  EXPECT_EQ(Refusal({tiny, Text("<|image|>")})["param"], "messages");
  EXPECT_EQ(Refusal({Picture("rgb.png"), Text(std::string(170, 'a'))})["code"], "context_length_exceeded");

  json large = Ask({tiny});
  large["user"] = std::string(5 << 20, 'a');
  EXPECT_EQ(served_.Post(kChat, large.dump()).status, 200);
}

}  // namespace
}  // namespace weft
