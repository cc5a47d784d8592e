#include "media/support.h"
#include "weft/base/environment.h"
#include "weft/base/process.h"

namespace weft {
namespace {

class WithFfmpeg : public testing::Test {
 protected:
  void SetUp() override {
    const Strings probe{"-i", Sample("tiny.png"), "-fps_mode", "passthrough", "-f", "null", "-"};
    if (RunFfmpeg(probe) != 0) GTEST_SKIP() << "ffmpeg 5.1 or later is not on the PATH";
  }

  static int RunFfmpeg(Strings arguments) {
    arguments.insert(arguments.begin(), {"/usr/bin/env", "ffmpeg"});
    return Process(arguments, /*silent=*/true).Wait();
  }

  Path Make(const std::string& name, Strings arguments) const {
    arguments.push_back("file:" + (folder_ / name).string());
    EXPECT_EQ(RunFfmpeg(arguments), 0);
    return folder_ / name;
  }

  TempFolder folder_;
};

TEST_F(WithFfmpeg, ALosslessFilmIsItsFramesAndItsSound) {
  const Path film =
      Make("-a 'b':$c%d.mkv", {"-i", Sample("film.gif"), "-i", Sample("long.flac"), "-c:v", "ffv1", "-c:a", "flac"});
  for (const char* model : {"qwen3_vl", "gemma4"}) {
    const Medium ours = LoadMedium(SmallModel(model), kVideo, film);
    const Medium gif = LoadMedium(SmallModel(model), kVideo, Sample("film.gif"));
    EXPECT_EQ(DigestOf(ours), DigestOf(gif));
    EXPECT_THAT(ours.seconds, testing::Pointwise(testing::DoubleNear(1e-9), gif.seconds));
  }
  Config omni = SmallModel("qwen3_omni");
  EXPECT_EQ(LoadMedium(omni, kVideo, film).sound_tokens, 0);
  const double sound = DigestOf(LoadMedium(omni, kAudio, Sample("long.flac")), Sense::kAudio);
  EXPECT_EQ(DigestOf(LoadMedium(omni, kAudio, film), Sense::kAudio), sound);
  omni.use_audio_in_video = true;
  EXPECT_EQ(DigestOf(LoadMedium(omni, kVideo, film), Sense::kAudio), sound);
  omni.max_sample_len_for_audio = 50;
  EXPECT_THAT(ErrorOf([&] { LoadMedium(omni, kVideo, film); }), HasSubstr("raise max_sample_len_for_audio"));
}

TEST_F(WithFfmpeg, HundredsOfFramesAreTakenFromALongFilm) {
  const Path film =
      Make("long.mp4", {"-f", "lavfi", "-i", "testsrc=size=16x16:rate=5:duration=400", "-c:v", "mpeg4", "-bf", "2"});
  const Medium medium = LoadMedium(SmallModel("qwen3_vl"), kVideo, film);
  EXPECT_EQ(medium.groups, 768 / 2);
  EXPECT_NEAR(medium.seconds.back(), (1996 + 1999) / 10.0, 1e-9);
  EXPECT_THAT(ErrorOf([&] { LoadMedium(SmallModel("qwen3_omni_heard"), kVideo, film); }),
              HasSubstr("use_audio_in_video is true, and ffmpeg could not read a sound track"));
}

TEST_F(WithFfmpeg, WhatIsNoFilmOrIsCutShortIsRefused) {
  const std::string whole = ReadFile(Make("whole.mkv", {"-i", Sample("film.gif"), "-c:v", "ffv1"}), 1 << 20);
  for (const Path& file : {folder_.Write("text.mp4", "not a film"), Sample("stereo.wav"),
                           folder_.Write("half.mkv", whole.substr(0, whole.size() / 2))}) {
    EXPECT_THAT(ErrorOf([&] { LoadMedium(SmallModel("qwen3_vl"), kVideo, file); }),
                AllOf(HasSubstr(file.string()), HasSubstr("could not read a video")));
  }
}

TEST(WithoutFfmpeg, TheErrorSaysWhatToDoAndAStandInIsHeldToLocalFiles) {
  const TempFolder folder;
  const Path film = folder.Write("film.mp4", "not a film");
  const auto fault = [&] { return ErrorOf([&] { LoadMedium(SmallModel("qwen3_vl"), kVideo, film); }); };
  const std::string path = Variable({"PATH"});
  setenv("PATH", folder.path().c_str(), 1);
  const std::string absent = fault();
  permissions(folder.Write("ffmpeg", "#!/bin/sh\necho \"$@\" >\"$0.log\"\n"), std::filesystem::perms::owner_all);
  const std::string silent = fault();
  setenv("PATH", path.c_str(), 1);
  EXPECT_THAT(absent, HasSubstr("needs the ffmpeg program, which is not on the PATH"));
  EXPECT_THAT(silent, HasSubstr("found no frames"));
  EXPECT_THAT(ReadFile(folder / "ffmpeg.log", 1 << 12),
              AllOf(HasSubstr("-protocol_whitelist file "), HasSubstr("-i file:" + film.string())));
}

}  // namespace
}  // namespace weft
