#include "pretrained/models.h"
#include "weft/models/checks.h"

namespace weft {
namespace {

TEST(ProcessorOfAModel, IsExportedAndGivesItsKeysBack) {
  const TempFolder folder;
  const auto model = Pretrained::Open(Fixture("multimodal/qwen3_vl"));
  Config config = model->config();
  config.tokenizer_path = Fixture("media/tokenizer");
  Export(config, *model, folder / "text");
  EXPECT_FALSE(IsFile(folder / "text/processor_config.json"));
  config.use_multimodal = true;
  config.image_max_pixels = 70000;
  config.video_fps = 0.5;
  Export(config, *model, folder / "seeing");
  Config adopted;
  adopted.Choose("video_fps", "3");
  adopted.set_keys.emplace("video_fps");
  AdoptModel(adopted, Pretrained::Open(folder / "seeing")->config());
  EXPECT_EQ(adopted.image_max_pixels, 70000);
  EXPECT_EQ(adopted.video_fps, 3);
  EXPECT_EQ(Pretrained::Open(folder / "seeing")->config().video_fps, 0.5);
}

TEST(ProcessorOfAModel, FailsOnlyWhereItsEncoderIsUsed) {
  const TempFolder copy;
  std::filesystem::copy(Fixture("multimodal/gemma3"), copy.path());
  for (const auto& [text, named] :
       Links{{R"({"size": 12, "do_pan_and_scan": true})", "do_pan_and_scan"}, {"{", "damaged"}}) {
    copy.Write("preprocessor_config.json", text);
    const auto model = Pretrained::Open(copy.path());
    Config config = model->config();
    EXPECT_FALSE(WeightsOf(*model, config).empty());
    config.use_multimodal = true;
    EXPECT_THAT(ErrorOf([&] { WeightsOf(*model, config); }),
                testing::AllOf(testing::HasSubstr("preprocessor_config.json"), testing::HasSubstr(std::string(named))));
  }
}

TEST(ProcessorOfAModel, RefusesTheKeysOfAnotherFamily) {
  for (const auto& [name, key] :
       Links{{"gemma4", "image_max_pixels"}, {"llama4", "video_fps"}, {"qwen3_vl", "video_frame_tokens"}}) {
    Config config = Pretrained::Open(Fixture("multimodal") / name)->config();
    config.use_multimodal = true;
    config.Choose(key, "9");
    EXPECT_THAT(ErrorOf([&] { CheckModel(config); }), testing::HasSubstr(std::string(key)));
  }
}

}  // namespace
}  // namespace weft
