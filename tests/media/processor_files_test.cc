#include "weft/media/processor_files.h"

#include "media/support.h"
#include "weft/media/sizes.h"

namespace weft {
namespace {

constexpr std::array kTowers{"gemma3", "gemma4", "llama4", "qwen3_vl", "qwen3_5", "qwen3_omni"};

// Reads the folder's files into a model that lacks their keys.
void ExpectKeysComeFrom(const Path& folder, const std::string& family) {
  const Config model = SmallModel(family);
  Config bare = model;
  bare.image_min_pixels = bare.image_max_pixels = bare.video_max_frames = 0;
  bare.image_max_tiles = 16;
  bare.video_fps = 2;
  if (family != "qwen3_omni") bare.video_min_pixels = bare.video_max_pixels = 0;
  if (family == "gemma4") bare.vision_output_length = bare.video_frame_tokens = 1;
  Config read = WithProcessorKeys(bare, Source(folder.string()), Sense::kVision);
  if (model.use_audio) read = WithProcessorKeys(read, Source(folder.string()), Sense::kAudio);
  EXPECT_EQ(MostFrames(read), MostFrames(model));
  read.video_max_frames = model.video_max_frames;
  const auto values = read.Values();
  for (const auto& [key, value] : model.Values()) EXPECT_EQ(values.at(key), value) << key;
}

TEST(ProcessorFiles, ThoseOfTransformersGiveTheKeys) {
  for (const std::string family : kTowers) {
    SCOPED_TRACE(family);
    ExpectKeysComeFrom(Fixture("media/processors") / family, family);
  }
}

// For the oracle, WEFT_KEEP_EXPORTS keeps them.
TEST(ProcessorFiles, WhatIsSavedReadsBack) {
  const TempFolder scratch;
  const char* kept = std::getenv("WEFT_KEEP_EXPORTS");
  for (const std::string family : kTowers) {
    SCOPED_TRACE(family);
    const Path folder = (kept != nullptr ? kept : scratch.path()) / family;
    const std::string chat =
        ReadFile(Fixture("media/templates") / ((family.starts_with("qwen") ? "qwen" : family) + ".jinja"), 1 << 12);
    SaveProcessor(SmallModel(family), folder);
    SaveForProcessor(SmallModel(family), MediaTokenizer().WithChatTemplate(chat), folder);
    ExpectKeysComeFrom(folder, family);
    EXPECT_EQ(ReadFile(folder / "chat_template.jinja", 1 << 12), chat);
    EXPECT_EQ(Tokenizer::Load(folder).size(), MediaTokenizer().size());
  }
}

TEST(ProcessorFiles, OlderFilesAndUntidyOnesAreRead) {
  const TempFolder folder;
  const auto read = [&] {
    return WithProcessorKeys(SmallModel("qwen3_vl"), Source(folder.path().string()), Sense::kVision);
  };
  EXPECT_EQ(read().Values(), SmallModel("qwen3_vl").Values());
  const std::string common = R"("patch_size": 2, "image_mean": 0.5, "image_std": [0.5, 0.5, 0.5], "do_resize": null)";
  folder.Write("preprocessor_config.json",
               "\xef\xbb\xbf\r\n{" + common + ",\r\n" + R"("min_pixels": 70, "max_pixels": null})");
  folder.Write("video_preprocessor_config.json",
               "{" + common + R"(, "size": {"shortest_edge": 80, "longest_edge": 90}, "fps": 0.5})");
  folder.Write("processor_config.json", R"({"processor_class": "Qwen3VLProcessor"})");
  const Config config = read();
  EXPECT_THAT(
      (Shape{config.image_min_pixels, config.image_max_pixels, config.video_min_pixels, config.video_max_pixels}),
      ElementsAre(70, 1003520, 80, 90));
  EXPECT_EQ(config.video_fps, 0.5);
}

TEST(ProcessorFiles, WhatWouldChangeTheResultIsRefusedByName) {
  struct Case {
    std::string family, path;
    Json value;
    std::string named;
  };
  for (const auto& [family, path, value, named] :
       std::vector<Case>{{"gemma3", "/image_processor/do_pan_and_scan", true, "do_pan_and_scan"},
                         {"gemma3", "/image_processor/size/width", 13, "size"},
                         {"gemma3", "/image_processor/resample", 3, "resample"},
                         {"gemma3", "/image_processor/do_normalize", false, "image_mean"},
                         {"gemma3", "/image_seq_length", 9, "image_seq_length"},
                         {"gemma3", "/image_processor", "text", "image_processor"},
                         {"gemma4", "/video_processor/pooling_kernel_size", 3, "pooling_kernel_size"},
                         {"llama4", "/image_processor/resize_to_max_canvas", true, "resize_to_max_canvas"},
                         {"llama4", "/image_processor/max_patches", -1, "max_patches"},
                         {"qwen3_vl", "/image_processor/image_mean", nullptr, "image_mean"},
                         {"qwen3_vl", "/image_processor/image_std/2", 0.25, "image_std"},
                         {"qwen3_vl", "/image_processor/size", {1, 2}, "size"},
                         {"qwen3_vl", "/video_processor/num_frames", 8, "num_frames"},
                         {"qwen3_vl", "/video_processor/cap_pixels_per_frame", true, "cap_pixels_per_frame"},
                         {"qwen3_omni", "/feature_extractor/hop_length", 80, "hop_length"}}) {
    const TempFolder folder;
    Json json = Recorded(Path("processors") / family / "processor_config.json");
    json[Json::json_pointer(path)] = value;
    folder.Write("processor_config.json", json.dump());
    const Sense sense = family == "qwen3_omni" ? Sense::kAudio : Sense::kVision;
    EXPECT_THAT(ErrorOf([&] { WithProcessorKeys(SmallModel(family), Source(folder.path().string()), sense); }),
                HasSubstr("in processor_config.json, " + named));
  }
}

}  // namespace
}  // namespace weft
