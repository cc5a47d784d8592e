#include "cli/program.h"
#include "support/seeing.h"

namespace weft {
namespace {

class Seeing : public Program {
 protected:
  Seeing() { std::filesystem::create_directory_symlink(Fixture("media/files"), folder_ / "files"); }

  Outcome Run(const std::string& command, const std::string& name, const std::string& keys) const {
    if (!Exists(name)) CopySeeingModel(name, folder_ / name);
    return Shell(fmt::format("{} {} max_new_tokens=4 threads=1 {}", command, name, keys));
  }

  std::string Scores(const std::string& name, const std::string& keys) const {
    const Outcome outcome = Run("weft decode", name, "return_log_prob=true " + keys);
    EXPECT_THAT(outcome, Exits(0)) << name << ' ' << keys;
    return outcome.status == 0 ? nlohmann::json::parse(outcome.out).at("log_probs").dump() : "";
  }
};

TEST_F(Seeing, EachFamilyDecodesAfterTheImagesThatAreNamed) {
  for (const auto& [name, keys] : {std::pair<std::string, std::string>("gemma3", ""),
                                   {"gemma4", "vision_output_length=12"},
                                   {"llama4", "image_max_tiles=2"},
                                   {"qwen3_vl", "image_min_pixels=16"}}) {
    const std::string both = keys + " image_path=files/rgb.png,files/tiny.png ";
    const std::string first = Scores(name, both + "prompt=Which?");
    EXPECT_EQ(Scores(name, both + "'prompt=<|image|><|image|>Which?' prefill_chunk_size=2"), first);
    EXPECT_NE(Scores(name, keys + " image_path=files/tiny.png,files/rgb.png prompt=Which?"), first);
  }
}

TEST_F(Seeing, QuantizationLeavesTheEncoderAlone) {
  const std::string plain = Scores("gemma3", "image_path=files/rgb.png");
  EXPECT_NE(Scores("gemma3", "image_path=files/rgb.png quantization=int8"), plain);
  const std::string packed =
      Scores("gemma3", "image_path=files/rgb.png serve_weight_dtype=int8 save_quantized_params_path=q");
  EXPECT_NE(packed, plain);
  EXPECT_EQ(Scores("q", "image_path=files/rgb.png"), packed);
}

TEST_F(Seeing, OmniTakesVideoAndSound) {
  const std::string small = "video_min_pixels=16 video_max_pixels=200 ";
  const std::string video = Scores("qwen3_omni_moe", small + "video_path=files/film.gif");
  EXPECT_NE(Scores("qwen3_omni_moe", small + "video_path=files/frames"), video);
  EXPECT_NE(Scores("qwen3_omni_moe", "audio_path=files/stereo.wav"),
            Scores("qwen3_omni_moe", "audio_path=files/long.flac"));
}

TEST_F(Seeing, AChatsFirstMessageGetsTheImage) {
  const std::string keys = "image_path=files/rgb.png";
  const Outcome chat = Run(R"(printf 'Which?\nWhy?\n' | weft chat)", "gemma3", keys);
  EXPECT_THAT(chat, Exits(0));
  EXPECT_THAT(chat.out, testing::StartsWith(Run("weft decode", "gemma3", keys + " prompt=Which?").out));
}

TEST_F(Seeing, AServerHasTheEncodersUnlessTheyAreTurnedOff) {
  CopySeeingModel("gemma3", folder_ / "model");
  folder_.Write("client.sh", R"sh(
    weft serve model port=0 "$@" 2>log &
    until grep -qs '^Serving model at' log; do kill -0 $! || exit 9; sleep 0.05; done
    url="data:image/png;base64,$(base64 <files/rgb.png | tr -d '\n')"
    body='{"max_tokens": 1, "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "'$url'"}}]}]}'
    exec 3<>/dev/tcp/127.0.0.1/$(sed -n 's|^Serving.*127.0.0.1:\(.*\)/v1|\1|p' log)
    printf 'POST /v1/chat/completions HTTP/1.0\r\nContent-Length: %s\r\n\r\n%s' ${#body} "$body" >&3
    cat <&3
    kill -TERM $!
    wait $! && rm log)sh");
  EXPECT_THAT(Shell("bash client.sh").out, HasSubstr("200 OK"));
  EXPECT_THAT(Shell("bash client.sh use_multimodal=false").out, HasSubstr("this model takes no images"));
}

TEST_F(Seeing, WhatCannotBeSeenIsRefused) {
  const auto decode = [&](const std::string& keys) { return Run("weft decode", "gemma3", keys); };
  EXPECT_THAT(decode("image_path=files/rgb.png use_multimodal=false"), Exits(2, "image_path needs use_multimodal"));
  EXPECT_THAT(decode("audio_path=files/stereo.wav"), Exits(2, "audio_path is set, and the model has no encoder"));
  EXPECT_THAT(decode("image_path=files/rgb.png 'prompt=<|image|> or <|image|>'"),
              Exits(2, "2 placeholders for 1 image"));
  EXPECT_THAT(decode("image_path=absent.png").err, HasSubstr("absent.png"));
  EXPECT_THAT(Run("weft serve", "gemma3", "port=0 image_path=files/rgb.png"), Exits(2, "only for `weft decode`"));
  EXPECT_THAT(Shell("weft decode " + Fixture("eval/tiny").string() + " image_path=files/rgb.png"),
              Exits(2, "no encoder"));
}

}  // namespace
}  // namespace weft
