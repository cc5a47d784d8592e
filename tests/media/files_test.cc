#include <zlib.h>

#include "media/support.h"
#include "weft/base/thread_pool.h"
#include "weft/media/sound.h"

namespace weft {
namespace {

std::string FaultOf(const Config& config, MediumKind kind, std::string_view bytes, Detail detail = Detail::kWhole) {
  return ErrorOf([&] { DecodeMedium(config, kind, bytes, "it.bin", detail); });
}

std::string BigEndian(uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

// An AU file of floats.
std::string SoundFile(uint32_t rate, uint32_t channels, const std::vector<float>& samples) {
  std::string bytes =
      ".snd" + BigEndian(24) + BigEndian(4 * samples.size()) + BigEndian(6) + BigEndian(rate) + BigEndian(channels);
  for (const float sample : samples) bytes += BigEndian(std::bit_cast<uint32_t>(sample));
  return bytes;
}

TEST(MediaFiles, WhatIsNoImageIsRefusedByName) {
  const Config config = SmallModel("gemma3");
  EXPECT_EQ(FaultOf(config, kImage, ""), "cannot use the image it.bin: it is empty");
  EXPECT_THAT(FaultOf(config, kImage, SampleBytes("stereo.wav")), HasSubstr("not a JPEG, PNG, WebP or GIF"));
  EXPECT_THAT(ErrorOf([&] { LoadMedium(config, kImage, Sample("absent.png")); }), HasSubstr("absent.png"));
  EXPECT_THAT(ErrorOf([&] { LoadMedium(config, kImage, Sample("frames")); }), HasSubstr("frames"));
}

TEST(MediaFiles, AnImageThatIsCutShortIsAnErrorOrStillWhole) {
  for (const char* file : {"turned6.jpg", "progressive.jpg", "interlaced.png", "turned8.webp", "interlaced.gif"}) {
    const std::string bytes = SampleBytes(file);
    const Image whole = DecodeImage(bytes);
    size_t refused = 0;
    for (size_t length = 0; length < bytes.size(); ++length) {
      try {
        ASSERT_EQ(DecodeImage(bytes.substr(0, length)).pixels, whole.pixels) << file << " cut at " << length;
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GE(refused + 16, bytes.size()) << file;
  }
}

TEST(MediaFiles, UntidyImagesReadLikeCleanOnes) {
  for (const char* file : {"turned6.jpg", "rgb.png", "turned8.webp", "interlaced.gif"}) {
    EXPECT_EQ(DecodeImage(SampleBytes(file) + "\r\n trailing").pixels, DecodeImage(SampleBytes(file)).pixels) << file;
  }
  std::string jpeg = SampleBytes("turned6.jpg");
  const Image clean = DecodeImage(jpeg);
  jpeg.insert(jpeg.find("\xff\xdb"), "stray");
  jpeg.insert(2, std::string("\xff\xe1\0\6xmp!\xff\xfe\0\4hi", 14));  // Another APP1 and a comment, before the EXIF.
  EXPECT_EQ(DecodeImage(jpeg).pixels, clean.pixels);
}

TEST(MediaFiles, AHugeImageIsRefusedFromItsHeader) {
  std::string png = SampleBytes("rgb.png"), jpeg = SampleBytes("grey.jpg"), gif = SampleBytes("film.gif");
  png.replace(16, 8, BigEndian(60000) + BigEndian(50000));
  png.replace(29, 4, BigEndian(crc32(0, reinterpret_cast<const uint8_t*>(&png[12]), 17)));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, BigEndian(50000U << 16 | 60000));
  gif.replace(6, 4, "\x60\xea\x50\xc3");
  const Config config = SmallModel("qwen3_vl");
  for (const Detail detail : {Detail::kWhole, Detail::kCounted}) {
    for (const std::string& bytes : {png, jpeg, gif}) {
      EXPECT_THAT(FaultOf(config, kImage, bytes, detail), HasSubstr("60000 by 50000 pixels are more than the limit"));
    }
  }
  gif.replace(6, 4, std::string("\xb9\x0b\x0a\0", 4));
  EXPECT_THAT(FaultOf(config, kVideo, gif), HasSubstr("more than 200 times the other"));
}

TEST(MediaFiles, AGifHasALimitOnItsFrames) {
  std::string gif("GIF89a\1\0\1\0\0\0\0", 13);
  for (int i = 0; i <= 1 << 14; ++i) gif.append(",\0\0\0\0\1\0\1\0\0\2\2\x44\1\0", 15);
  EXPECT_THAT(FaultOf(SmallModel("qwen3_vl"), kVideo, gif), HasSubstr("a GIF may have 16384 frames"));
  gif.resize(13 + 15);
  EXPECT_EQ(DecodeMedium(SmallModel("qwen3_vl"), kVideo, gif + ";", "one frame").groups, 1);
}

TEST(MediaFiles, AGifThatIsCutShortIsNoShorterVideo) {
  const std::string gif = SampleBytes("uneven.gif");
  const Config config = SmallModel("qwen3_vl");
  for (size_t length = 4; length < gif.size(); ++length) {
    ASSERT_THAT(FaultOf(config, kVideo, gif.substr(0, length)), HasSubstr("damaged")) << length;
  }
}

TEST(MediaFiles, FramesAreAFolderOrAGlobInTheOrderOfTheirNumbers) {
  const Config config = SmallModel("qwen3_vl");
  const TempFolder folder;
  folder.Write("a b/Frame8.PNG", SampleBytes("frames/8.png"));
  folder.Write("a b/frame09.png", SampleBytes("frames/9.png"));
  folder.Write("a b/frame10.jpg", SampleBytes("frames/10.png"));
  folder.Write("a b/._frame10.jpg", "a Mac's companion");
  folder.Write("a b/Thumbs.db", "and one of Windows");
  const double clean = DigestOf(LoadMedium(config, kVideo, Sample("frames")));
  EXPECT_EQ(DigestOf(LoadMedium(config, kVideo, folder / "a b")), clean);
  EXPECT_EQ(DigestOf(LoadMedium(config, kVideo, folder / "a*/?rame*")), clean);
  EXPECT_THAT(ErrorOf([&] { LoadMedium(config, kVideo, folder / "*.png"); }), HasSubstr("there is no .jpg"));
  folder.Write("a b/frame11.png", SampleBytes("tiny.png"));
  EXPECT_THAT(ErrorOf([&] { LoadMedium(config, kVideo, folder / "a b"); }), HasSubstr("frame11.png is 5 by 3 pixels"));
  folder.Write("a b/frame11.png", "text");
  EXPECT_THAT(ErrorOf([&] { LoadMedium(config, kVideo, folder / "a b"); }), HasSubstr("frame11.png, it is not a JPEG"));
}

TEST(MediaFiles, AnyRateAndChannelsGiveTheSameTone) {
  for (const uint32_t rate : {8000, 11025, 16000, 96000}) {
    std::vector<float> samples;
    for (uint32_t i = 0; i < rate / 5; ++i) {
      const auto tone = static_cast<float>(std::sin(2000.0 * i / rate));
      samples.insert(samples.end(), {tone, 0, tone / 2});
    }
    const std::vector<float> heard = DecodeSound(SoundFile(rate, 3, samples), 10).value();
    ASSERT_EQ(heard.size(), 3200);
    for (int i = 1000; i < 2000; ++i) ASSERT_NEAR(heard[i], std::sin(2000.0 * i / 16000) / 2, 1e-4) << rate;
  }
}

TEST(MediaFiles, HearingLeavesTheThreadItsCores) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, which has yet to load the module.
  const auto hear = [] {
    DecodeSound(SampleBytes("stereo.wav"), 1);
    std::_Exit(AvailableCores() % 256);
  };
  setenv("OMP_PROC_BIND", "true", 1);
  EXPECT_EXIT(hear(), testing::ExitedWithCode(AvailableCores() % 256), "");
  unsetenv("OMP_PROC_BIND");
}

TEST(MediaFiles, BadSoundsAreRefused) {
  Config config = SmallModel("qwen3_omni");
  EXPECT_THAT(FaultOf(config, kAudio, SampleBytes("rgb.png")), HasSubstr("not a WAV, FLAC, Ogg or MP3"));
  EXPECT_THAT(FaultOf(config, kAudio, SoundFile(8000, 1, {})), HasSubstr("less than 13 ms"));
  EXPECT_THAT(FaultOf(config, kAudio, SoundFile(16000, 1, std::vector<float>(200))), HasSubstr("less than 13 ms"));
  EXPECT_EQ(DecodeMedium(config, kAudio, SoundFile(16000, 1, std::vector<float>(201)), "least").tokens(), 1);
  EXPECT_THAT(FaultOf(config, kAudio, SoundFile(16000, 1, std::vector<float>(400, NAN))), HasSubstr("not a number"));
  EXPECT_THAT(FaultOf(config, kAudio, SoundFile(1, 1, std::vector<float>(400))), HasSubstr("samples a second"));
  const std::string flac = SampleBytes("long.flac");
  EXPECT_THAT(FaultOf(config, kAudio, flac.substr(0, flac.size() / 2)), HasSubstr("damaged"));
  config.max_sample_len_for_audio = 233;
  EXPECT_EQ(DecodeMedium(config, kAudio, flac, "just so long").tokens(), 31);
  for (const int64_t frames : {232, 10}) {
    config.max_sample_len_for_audio = frames;
    EXPECT_THAT(FaultOf(config, kAudio, flac), HasSubstr("raise max_sample_len_for_audio"));
  }
}

TEST(MediaFiles, AModelTakesOnlyItsOwnKinds) {
  const std::string gif = SampleBytes("film.gif");
  EXPECT_THROW(DecodeMedium(Config(), kImage, gif, ""), UsageError);
  EXPECT_THAT(FaultOf(SmallModel("gemma3"), kVideo, gif), HasSubstr("gemma3 takes no video"));
  EXPECT_THAT(FaultOf(SmallModel("gemma4"), kAudio, gif), HasSubstr("use_audio=true"));
  EXPECT_THAT(FaultOf(SmallModel("qwen3_vl"), kVideo, SampleBytes("rgb.png")), HasSubstr("only from a path"));
  EXPECT_THAT(FaultOf(SmallModel("qwen3_omni_heard"), kVideo, gif), HasSubstr("a file with a sound track"));
  Config config = SmallModel("qwen3_vl");
  config.use_audio_in_video = true;
  EXPECT_THAT(FaultOf(config, kVideo, gif), HasSubstr("use_audio_in_video needs"));
}

TEST(MediaFiles, TokensAreLimitedByTheKeys) {
  Config config = SmallModel("gemma4");
  config.video_frame_tokens = 7;
  EXPECT_EQ(LoadMedium(config, kVideo, Sample("film.gif")).tokens(), 3 * 6);
  config.num_position_embeddings_for_vit = 8;
  EXPECT_THAT(FaultOf(config, kImage, SampleBytes("rgb.png")), HasSubstr("num_position_embeddings_for_vit is 8"));
  config = SmallModel("qwen3_vl");
  config.image_min_pixels = 0;  // The family's own, which is above image_max_pixels.
  EXPECT_EQ(LoadMedium(config, kImage, Sample("tiny.png")).tokens(), 4 * 6);
}

TEST(MediaFiles, ThePromptsMediaAreListedInItsKeys) {
  const TempFolder folder;
  Config config = SmallModel("qwen3_omni");
  config.image_path = Sample("rgb.png").string() + " , " + Sample("tiny.png").string() + ",";
  config.video_path = Sample("film.gif");
  config.audio_path = folder.Write("a, b.wav", SampleBytes("stereo.wav"));
  std::vector<std::pair<MediumKind, int64_t>> found;
  for (const Medium& medium : LoadPromptMedia(config)) found.emplace_back(medium.kind, medium.tokens());
  using testing::Pair;
  EXPECT_THAT(found, ElementsAre(Pair(kImage, 12), Pair(kImage, 6), Pair(kVideo, 18), Pair(kAudio, 2)));
}

}  // namespace
}  // namespace weft
