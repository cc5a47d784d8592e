#include <numeric>

#include "media/support.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/media/hearing.h"
#include "weft/media/seeing.h"
#include "weft/media/sound.h"

namespace weft {
namespace {

TEST(MediaOracle, FilesDecodeAsInPillowAndLibrosa) {
  for (const Json& record : Recorded("files.json")) {
    const std::string file = record["file"];
    SCOPED_TRACE(file);
    if (record.contains("samples")) {
      const std::vector<float> samples = DecodeSound(SampleBytes(file), 10).value();
      ASSERT_EQ(samples.size(), record["samples"].get<size_t>());
      for (size_t i = 0; i < record["some"].size(); ++i) EXPECT_NEAR(samples[97 * i], record["some"][i], 5e-5);
    } else if (record.contains("frames")) {
      const Video video = OpenVideo(Sample(file));
      std::vector<int64_t> indices(video.frames);
      std::iota(indices.begin(), indices.end(), 0);
      std::vector<double> digests;
      video.read(indices, [&](const Image& frame) { digests.push_back(Digest(frame.pixels)); });
      EXPECT_EQ(digests, record["frames"].get<std::vector<double>>());
    } else {
      const Image image = DecodeImage(SampleBytes(file));
      EXPECT_EQ(image.size, (ImageSize{record["size"][0], record["size"][1]}));
      EXPECT_EQ(Digest(image.pixels), record["digest"].get<double>());
      EXPECT_EQ(DecodeImage(SampleBytes(file), Detail::kCounted).size, image.size);
    }
  }
}

// A heard video is put together here, so that this needs no ffmpeg.
std::vector<Medium> MediaOfPrompt(Config config, const Json& prompt, Detail detail) {
  const bool heard = std::exchange(config.use_audio_in_video, false);
  std::vector<Medium> media;
  for (const Json& item : prompt["media"]) {
    const MediumKind kind = item[0] == "image" ? kImage : item[0] == "video" ? kVideo : kAudio;
    media.push_back(LoadMedium(config, kind, Sample(item[1].get<std::string>()), detail));
    if (heard) Hear(config, DecodeSound(SampleBytes("long.flac"), 10).value(), detail, media.back());
  }
  std::ranges::stable_sort(media, {}, &Medium::kind);  // Only the order within a kind counts.
  return media;
}

TEST(MediaOracle, PromptsHaveTheIdsPiecesAndPositionsOfTransformers) {
  const SafetensorsReader tensors(Fixture("media/prompts.safetensors"));
  for (const Json& prompt : Recorded("prompts.json")) {
    const std::string name = prompt["name"];
    SCOPED_TRACE(name);
    const auto expect = [&](const std::string& field, const Array& ours, double tolerance) {
      const Array theirs = tensors.entries().contains(name + field) ? tensors.Read(name + field) : Array();
      ASSERT_EQ(ours.count(), theirs.count()) << field;
      for (int64_t i = 0; i < ours.count(); ++i) ASSERT_NEAR(ours.At(i), theirs.At(i), tolerance) << field << " " << i;
    };
    const Config config = ConfigWith(prompt["keys"]);
    std::array<int64_t, 2> counts{};
    for (const Detail detail : {Detail::kCounted, Detail::kWhole}) {
      const std::vector<Medium> media = MediaOfPrompt(config, prompt, detail);
      const std::vector<int32_t> ids =
          MediaTokenizer().Encode(ExpandPlaceholders(config, prompt["text"].get<std::string>(), media));
      expect("/ids", Array::Ints({std::ssize(ids)}, ids), 0);
      const MarkedMedia marked = MediaMarker(config, MediaTokenizer()).Mark(ids, media);
      expect("/marks", marked.marks, 2e-5);
      EXPECT_NEAR(marked.shift, prompt["shift"], 2e-5);
      if (detail == Detail::kCounted) {
        counts = {marked.pieces[0].count, marked.pieces[1].count};
        continue;
      }
      EXPECT_THAT(counts, ElementsAre(marked.pieces[0].count, marked.pieces[1].count));
      expect("/vision_values", marked.of(Sense::kVision).values, 1e-7);
      expect("/vision_places", marked.of(Sense::kVision).places, 0);
      expect("/audio_values", marked.of(Sense::kAudio).values, 2e-4);
      expect("/audio_places", marked.of(Sense::kAudio).places, 0);
    }
  }
}

TEST(MediaOracle, ManySizesAndLengthsAreResizedAndSampledAsInTransformers) {
  for (const Json& model : Recorded("sizes.json")) {
    const Config config = ConfigWith(model["keys"]);
    for (const Json& item : model["cases"]) {
      SCOPED_TRACE(config.vision_encoder_block + item.dump());
      const ImageSize size{item[0], item[1]};
      const auto read = [&](std::span<const int64_t> indices, const Video::Sink& sink) {
        for (const int64_t index : indices) sink(Pattern(size, index));
      };
      const Medium medium = item[2] == 0 ? SeeImage(config, Pattern(size), Detail::kWhole)
                                         : SeeVideo(config, {size, item[2], item[3], read}, Detail::kWhole);
      const int64_t merge = PieceShapeOf(config, Sense::kVision).merge;
      EXPECT_EQ((Shape{medium.groups, medium.rows * merge, medium.columns * merge}),
                (Shape{item[4], item[5], item[6]}));
      EXPECT_NEAR(DigestOf(medium), item[7], 0.1);  // One level in one value moves it by 0.5 or more on average.
    }
  }
}

}  // namespace
}  // namespace weft
