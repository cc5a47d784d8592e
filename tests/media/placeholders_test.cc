#include "media/support.h"

namespace weft {
namespace {

Medium OneToken(MediumKind kind) {
  return kind == kAudio ? Medium{.kind = kind, .sound_tokens = 1}
                        : Medium{.kind = kind, .groups = 1, .rows = 1, .columns = 1, .seconds = {0}};
}

TEST(Placeholders, TheConfigsAndTheFamilysOwnAreAlike) {
  Config config = SmallModel("qwen3_omni");
  const std::vector media{OneToken(kAudio), OneToken(kVideo), OneToken(kImage)};
  const std::string own =
      "<|vision_start|><|image_pad|><|vision_end|>a<|vision_start|><|video_pad|><|vision_end|>"
      "<|audio_start|><|audio_pad|><|audio_end|>";
  for (const std::string& text :
       Strings{own, "<|image|>a<|video|><|audio|>", "<|image_pad|>a<|video_pad|><|audio_pad|>"}) {
    EXPECT_EQ(ExpandPlaceholders(config, text, media), own);
  }
  config.image_placeholder = "[";
  config.video_placeholder = "[film]";
  config.audio_placeholder = "<sound>";
  EXPECT_EQ(ExpandPlaceholders(config, "[a[film]<sound>", media), own);
  EXPECT_EQ(CountPlaceholders(config, "<|image|>[[[film]", kImage), 2);
  config.image_placeholder = "";
  EXPECT_EQ(WithMediaFirst(config, "[film]<sound>", media), "<|image_pad|>[film]<sound>");
}

TEST(Placeholders, AreTextToAModelThatDoesNotTakeTheirKind) {
  EXPECT_EQ(ExpandPlaceholders(Config(), "<|image|>", {}), "<|image|>");
  EXPECT_EQ(ExpandPlaceholders(SmallModel("gemma3"), "<|video|><|audio|>", {}), "<|video|><|audio|>");
}

TEST(Placeholders, MediaWithoutThemGoFirst) {
  const std::vector media{OneToken(kImage), OneToken(kImage), OneToken(kAudio)};
  EXPECT_EQ(WithMediaFirst(SmallModel("qwen3_omni"), "a<|audio|>", media), "<|image|><|image|>a<|audio|>");
}

TEST(Placeholders, MustBeAsManyAsTheMedia) {
  const std::vector media{OneToken(kImage)};
  EXPECT_EQ(ErrorOf([&] { ExpandPlaceholders(SmallModel("gemma3"), "<|image|><start_of_image>", media); }),
            "the text has 2 placeholders for 1 image. Write <|image|> once for each");
  EXPECT_THAT(ErrorOf([&] { ExpandPlaceholders(SmallModel("gemma3"), "none", media); }), HasSubstr("0 placeholders"));
}

TEST(Placeholders, OffsetsMoveWithTheText) {
  const std::vector media{OneToken(kImage), OneToken(kImage)};
  std::vector<size_t> offsets{0, 1, 3, 10, 11, 20, 21};
  const std::string text = ExpandPlaceholders(SmallModel("gemma4"), "a<|image|>b<|image|>c", media, offsets);
  EXPECT_EQ(text, "a<|image><|image|><image|>b<|image><|image|><image|>c");
  EXPECT_THAT(offsets, ElementsAre(0, 1, 26, 26, 27, 52, 53));
}

TEST(Marks, IdsMustFitTheMedia) {
  const Config config = SmallModel("gemma3");
  const std::vector media{LoadMedium(config, kImage, Sample("tiny.png"))};
  const auto fault = [&](const std::string& text) {
    return ErrorOf([&] { MediaMarker(config, MediaTokenizer()).Mark(MediaTokenizer().Encode(text), media); });
  };
  EXPECT_THAT(fault(ExpandPlaceholders(config, "<image_soft_token><|image|>", media)),
              HasSubstr("stands for no image"));
  EXPECT_THAT(fault("<image_soft_token>"), HasSubstr("fewer tokens"));
  EXPECT_THAT(fault("text"), HasSubstr("fewer tokens"));
  EXPECT_THAT(ErrorOf([&] { return MediaMarker(config, Tokenizer::Load(Fixture("tokenizer/tokenizer.json"))); }),
              HasSubstr("lacks the token <image_soft_token>"));
}

TEST(Marks, NoTokenSeesAheadOrIsShiftedUnlessTheModelSaysSo) {
  for (const char* model : {"gemma3", "qwen3_vl"}) {
    Config config = SmallModel(model);
    config.use_bidirectional_image_attention = config.use_mrope = false;
    const std::vector media{LoadMedium(config, kImage, Sample("rgb.png"))};
    const auto ids = MediaTokenizer().Encode(ExpandPlaceholders(config, "<|image|>a", media));
    const MarkedMedia marked = MediaMarker(config, MediaTokenizer()).Mark(ids, media);
    for (int64_t i = 0; i < marked.marks.count(); ++i)
      ASSERT_TRUE(i % mark::kCount < mark::kAhead || marked.marks.At(i) == 0);
    EXPECT_EQ(marked.shift, 0);
  }
}

TEST(JoinPieces, NumbersGroupsAnewAndPads) {
  const PieceShape shape{.features = 1};
  const MediaPieces part{2, Array::Floats({2, 1}, std::vector<float>{5, 6}),
                         Array::Ints({2, 5}, std::vector{1, 0, 0, 1, 1, 2, 0, 0, 1, 1})};
  const MediaPieces joined = JoinPieces(shape, std::vector{part, MediaPieces(), part}, 5);
  EXPECT_EQ(Digest(joined.values.floats()), Digest(std::vector{5, 6, 5, 6, 0}));
  for (int64_t i = 0; i < 5; ++i) EXPECT_EQ(joined.places.At(i * place::kCount), (i + 1) % 5);
  EXPECT_EQ(part.places.At(0), 1);
  EXPECT_EQ(JoinPieces(shape, {}, 3).places.shape(), (Shape{3, place::kCount}));
}

}  // namespace
}  // namespace weft
