// Examples with images and sound, from their files to trained weights.

#include <zlib.h>

#include <iostream>
#include <set>

#include "cli/program.h"
#include "support/mpirun.h"
#include "weft/base/base64.h"
#include "weft/checkpoint/safetensors.h"

namespace weft {
namespace {

class VisionTraining : public Program {
 protected:
  using Json = nlohmann::json;

  VisionTraining() {
    for (const char* name : {"vision_sft", "media"}) {
      copy(Fixture(name), folder_ / name, std::filesystem::copy_options::recursive);
    }
  }

  // One of the models that vision_sft_oracle.py recorded.
  std::string Model(const std::string& name = "qwen3_vl") const {
    const Json& recorded = transformers_.at(name);
    return fmt::format("{} tokenizer_path=media/tokenizer chat_template_path=media/templates/{}.jinja {} ",
                       Fixture("multimodal/" + name).string(), recorded["template"].get<std::string>(),
                       recorded["keys"].get<std::string>());
  }

  Outcome Sft(const std::string& keys, const std::string& launcher = "") const {
    return Shell(launcher + "weft sft " + Model() + "use_multimodal=true train_files=vision_sft/chats.jsonl " +
                 "max_target_length=128 per_device_batch_size=4 packing=false learning_rate=1e-2 steps=1 " + keys);
  }

  std::vector<double> Numbers(const std::string& run, const char* metric = "learning/loss") const {
    std::vector<double> numbers;
    for (const Json& record : Records("out/" + run + "/metrics.jsonl")) {
      if (record.contains(metric)) numbers.push_back(record[metric]);
    }
    return numbers;
  }

  double FirstLoss(const std::string& keys) const {
    RemoveAll(folder_ / "out/first");
    EXPECT_THAT(Sft("run_name=first enable_checkpointing=false " + keys), Exits(0)) << keys;
    return Numbers("first").at(0);
  }

  std::string Shown(const std::string& keys) const {
    const Outcome outcome = Shell("weft data inspect sft " + Model() +
                                  "use_multimodal=true packing=false enable_data_shuffling=false --rows 9 " + keys);
    EXPECT_THAT(outcome, Exits(0)) << keys;
    return outcome.out;
  }

  // All that a checkpoint has in files whose names start so.
  NamedArrays Saved(const std::string& run, int step, std::string_view kind = "params") const {
    NamedArrays arrays;
    for (const FileInfo& file : ListFolder(folder_ / "out" / run / "checkpoints" / std::to_string(step))) {
      if (file.path.filename().string().starts_with(kind)) arrays.merge(ReadSafetensors(file.path));
    }
    return arrays;
  }

  // The parts of the model in which some weight differs between two steps.
  std::set<std::string> Trained(const std::string& run) const {
    std::set<std::string> parts;
    const NamedArrays before = Saved(run, 0);
    for (const auto& [name, after] : Saved(run, 1)) {
      if (std::equal(after.data(), after.data() + after.bytes(), before.at(name).data())) continue;
      const bool of_encoder = name.find("_encoder/") != name.npos;
      parts.insert(!of_encoder ? "text" : name.substr(0, name.find('/', name.find('/') + 1)));
    }
    return parts;
  }

  Json transformers_ = Json::parse(ReadFile(Fixture("vision_sft/transformers.json"), 1 << 20));
};

// Several examples share a row here, and each had its own pass there.
TEST_F(VisionTraining, LossAndGradientNormAreTransformers) {
  for (const auto& [name, recorded] : transformers_.items()) {
    const std::string files = name == "qwen3_omni_moe" ? "'vision_sft/*.jsonl'" : "vision_sft/chats.jsonl";
    for (const bool frozen : {true, false}) {
      const std::string run = fmt::format("{}_{}", name, frozen);
      ASSERT_THAT(Shell(fmt::format("weft sft {0} use_multimodal=true train_files={1} max_target_length=512 "
                                    "per_device_batch_size=2 enable_checkpointing=false run_name={2} "
                                    "freeze_vision_encoder_params={3} freeze_audio_encoder_params={3}",
                                    Model(name), files, run, frozen)),
                  Exits(0));
      EXPECT_THAT(Numbers(run, "learning/total_weights"), testing::ElementsAre(recorded["scored"].get<double>()))
          << run;
      EXPECT_NEAR(Numbers(run).at(0), recorded["loss"], 2e-5) << run;
      EXPECT_NEAR(
          Numbers(run, "learning/raw_grad_norm").at(0) / recorded[frozen ? "frozen_norm" : "norm"].get<double>(), 1,
          1e-4)
          << run;
    }
  }
}

TEST_F(VisionTraining, EveryFormOfTheDataGivesThatLoss) {
  const auto url = [&](const std::string& file) {
    return "data:image/png;base64," + ToBase64(Read("media/files/" + file));
  };
  const auto chat = [](const Json& asked, const std::string& answer) {
    const Json messages{{{"role", "user"}, {"content", asked}}, {{"role", "assistant"}, {"content", answer}}};
    return Json{{"messages", messages}}.dump() + "\n";
  };
  const auto text = [](const std::string& words) { return Json{{"type", "text"}, {"text", words}}; };
  const Json linked{{"type", "image_url"}, {"image_url", {{"url", url("rgb.png")}}}};
  const Json first{{"type", "image"}, {"image", "media/files/tiny.png"}};
  const Json second{{"type", "image"}, {"path", (folder_ / "media/files/turned6.jpg").string()}};
  folder_.Write("parts.jsonl", chat({linked, text("What is it?")}, "A pattern.") +
                                   chat({first, second, text("Which is larger?")}, "The second.") +
                                   chat("Say hello.", "Hello.") + chat({first, text("And this?")}, "Small."));
  folder_.Write("media/files/own.csv",
                "\xef\xbb\xbfQuestion,Answer,Image\r\n<image>What is it?,A pattern.,\"" + url("rgb.png") +
                    "\"\r\n\r\n" + R"(<image><image>Which is larger?,The second.,"[""tiny.png"", ""turned6.jpg""]")" +
                    "\r\nSay hello.,Hello.,\r\nAnd this?,Small., tiny.png\r\n");
  for (const char* keys : {"train_files=vision_sft/chats.parquet", "train_files=vision_sft/questions.tfrecord",
                           ("train_files=vision_sft/pages.arrow train_data_columns=[query,label] "
                            "train_image_column=[page_1,page_2]"),
                           "train_files=parts.jsonl", "train_files=media/files/own.csv 'image_placeholder=<image>'",
                           "image_patches_per_row=333"}) {
    EXPECT_NEAR(FirstLoss(keys), transformers_["qwen3_vl"]["loss"], 2e-5) << keys;
  }
}

TEST_F(VisionTraining, MaxTextsFilesReadTheirKindsOfData) {
  SKIP_WITHOUT(Shared("data/maxtext-configs"));
  std::string pages = R"({"question": "Q", "answer": "All of it", "page_1": "tiny.png", "page_20": "tiny.png"})";
  for (const auto& [name, record, prompt, answer] : std::vector<std::array<std::string, 4>>{
           {"chartqa", R"({"query": "Q", "label": ["7", "8"], "image": "tiny.png"})", "Q", "7"},
           {"coco-captions", R"({"captions": ["A cat", "A dog"], "image": "tiny.png"})", "", "A cat"},
           {"slidevqa", pages, "<|vision_start|><|image_pad|>×6<|vision_end|>Q", "All of it"}}) {
    folder_.Write("media/files/set.jsonl", record);
    const Path file = Shared("data/maxtext-configs/post_train") / ("sft-vision-" + name + ".yml");
    const Outcome outcome = Shell(
        fmt::format("weft data inspect {} load_parameters_path={} hf_path=json hf_train_files=media/files/set.jsonl "
                    "hf_eval_files=media/files/set.jsonl hf_eval_split=",
                    file.string(), Model()));
    EXPECT_THAT(outcome.out,
                HasSubstr(fmt::format(R"(user\n<|vision_start|><|image_pad|>×6<|vision_end|>{}<|im_end|>\n)"
                                      R"(<|im_start|>assistant\n"] "{}<|im_end|>\n")",
                                      prompt, answer)))
        << outcome.err;
  }
}

TEST_F(VisionTraining, CaptionsGetTheDefaultPromptAndImagesAreNeverScored) {
  folder_.Write("media/files/set.jsonl", R"({"text": "A cat", "image": "tiny.png"})");
  const std::string keys = "train_files=media/files/set.jsonl default_prompt=Describe ";
  EXPECT_THAT(Shown(keys),
              HasSubstr(R"(<|vision_end|>Describe<|im_end|>\n<|im_start|>assistant\n"] "A cat<|im_end|>)"));
  EXPECT_THAT(Shown(keys + "use_chat_template=false"), HasSubstr(R"(<|vision_end|>Describe"] "A cat<eos>")"));
  EXPECT_THAT(Shown(keys + "sft_train_on_completion_only=false"),
              HasSubstr(R"(<|vision_start|>" ["<|image_pad|>×6"] "<|vision_end|>Describe)"));
}

TEST_F(VisionTraining, AnExampleKeepsItsFirstImagesAndIsNotCutInsideOne) {
  EXPECT_THAT(Shown("train_files=vision_sft/chats.jsonl"), HasSubstr("4 images"));
  EXPECT_THAT(Shown("train_files=vision_sft/chats.jsonl max_num_images_per_example=1"),
              AllOf(HasSubstr("3 images"), HasSubstr(R"(user\n<|vision_start|><|image_pad|>×6<|vision_end|>Which)")));

  // The second image's tokens are the 12th to the 17th.
  folder_.Write("media/files/set.jsonl",
                R"({"prompt": "<|image|>", "completion": "ab<|image|>c", "images": ["tiny.png", "tiny.png"]})");
  for (const auto& [length, inputs, images] : {std::tuple(12, 11, 1), {16, 11, 1}, {17, 17, 2}}) {
    const Json report =
        Json::parse(Shown(fmt::format("train_files=media/files/set.jsonl max_target_length={} --json", length)));
    EXPECT_EQ(std::ranges::count(report["first_rows"][0]["segments"].get<std::vector<int>>(), 1), inputs) << length;
    EXPECT_EQ(report["images"], images) << length;
    EXPECT_EQ(report["image_patches_per_row"], 24 * images) << length;
  }
  EXPECT_TRUE(std::isfinite(FirstLoss("train_files=media/files/set.jsonl max_target_length=16")));
}

TEST_F(VisionTraining, AFrozenTowerHasNeitherDecayNorState) {
  using testing::UnorderedElementsAre;
  const auto has_state = [&](const std::string& run, std::string_view part) {
    return std::ranges::any_of(Saved(run, 1, "optimizer"), [&](const auto& slot) {
      return !slot.first.starts_with("reference/") && slot.first.find(part) != slot.first.npos;
    });
  };
  const std::string keys = " steps=2 checkpoint_period=1 save_checkpoint_on_start=true adam_weight_decay=0.1";
  ASSERT_THAT(Sft("run_name=frozen" + keys), Exits(0));
  EXPECT_THAT(Trained("frozen"), UnorderedElementsAre("text", "vision_encoder/projector"));
  EXPECT_FALSE(has_state("frozen", "/tower/"));

  ASSERT_THAT(Sft("run_name=all freeze_vision_encoder_params=false" + keys), Exits(0));
  EXPECT_THAT(Trained("all"), UnorderedElementsAre("text", "vision_encoder/projector", "vision_encoder/tower"));
  EXPECT_TRUE(has_state("all", "/tower/"));

  folder_.Write("text.jsonl", R"({"question": "Why?", "answer": "So.", "chosen": "So.", "rejected": "No."})");
  const std::string text = "train_files=text.jsonl use_multimodal=true freeze_vision_encoder_params=false" + keys;
  ASSERT_THAT(Sft("run_name=text " + text), Exits(0, "warning: the data has no images in the column image or images"));
  ASSERT_THAT(Shell("weft dpo " + Model() + text), Exits(0));
  for (const char* run : {"text", "dpo"}) {
    EXPECT_THAT(Trained(run), UnorderedElementsAre("text")) << run;
    EXPECT_FALSE(has_state(run, "vision_encoder")) << run;
  }
}

TEST_F(VisionTraining, ResumingIsExactAndNoticesAChangedPicture) {
  const std::string keys = "freeze_vision_encoder_params=false per_device_batch_size=3 learning_rate_schedule_steps=4 ";
  ASSERT_THAT(Sft(keys + "run_name=whole steps=4"), Exits(0));
  ASSERT_THAT(Sft(keys + "run_name=halves steps=2"), AllOf(Exits(0), Not(Exits(0, "Tokenized"))));
  ASSERT_THAT(Shell("touch media/files/rgb.png"), Exits(0));
  ASSERT_THAT(Sft(keys + "run_name=halves steps=4"), Exits(0, "rgb.png has changed", "Resuming"));
  ExpectSameRun("out/whole", "out/halves", 3);

  ASSERT_THAT(Shell("cp media/files/tiny.png media/files/rgb.png"), Exits(0));
  EXPECT_THAT(Sft(keys + "run_name=halves steps=5"), Exits(2, "is not what it was trained on"));
}

TEST_F(VisionTraining, AccumulationMeshesAndRanksAgreeWithThePlainRun) {
  const std::string keys =
      "freeze_vision_encoder_params=false opt_type=sgd steps=3 eval_files=vision_sft/pages.arrow eval_interval=2 "
      "eval_data_columns=[query,label] eval_image_column=[page_1,page_2] sharding_tolerance=1 ";
  ASSERT_THAT(Sft(keys + "run_name=plain"), Exits(0));
  // It is the same data, so an evaluation has the next step's loss.
  EXPECT_NEAR(Numbers("plain", "eval/avg_loss").at(0), Numbers("plain").at(1), 1e-5);

  std::vector<std::pair<std::string, std::string>> ways{{"per_device_batch_size=2 gradient_accumulation_steps=2", ""},
                                                        {"devices=2 per_device_batch_size=2", ""}};
  if (!FindMpirun().empty()) ways.emplace_back("per_device_batch_size=2 ici_data_parallelism=2", Mpirun(2));
  for (const auto& [way, launcher] : ways) {
    RemoveAll(folder_ / "out/other");
    ASSERT_THAT(Sft(keys + "run_name=other " + way, launcher), Exits(0)) << way;
    for (const char* metric : {"learning/loss", "learning/raw_grad_norm", "eval/avg_loss"}) {
      EXPECT_THAT(Numbers("other", metric), testing::Pointwise(testing::DoubleNear(1e-4), Numbers("plain", metric)))
          << way;
    }
  }
}

TEST_F(VisionTraining, LoraLearnsFromImagesAndPlanCountsThem) {
  ASSERT_THAT(Sft("lora_rank=2 steps=3"), Exits(0));
  EXPECT_NEAR(Numbers("sft").at(0), transformers_["qwen3_vl"]["loss"], 2e-5);
  EXPECT_LT(Numbers("sft").at(2), Numbers("sft").at(0));
  EXPECT_THAT(Sft("lora_rank=2 run_name=b freeze_vision_encoder_params=false"), Exits(2, "LoRA adapts only the text"));

  const auto activations = [&](const std::string& keys) {
    const Outcome outcome = Shell("weft plan out/sft/config.yml --json " + keys);
    EXPECT_THAT(outcome, Exits(0));
    return Json::parse(outcome.out)["memory"]["activations"].get<int64_t>();
  };
  constexpr int64_t kBytesOfPatch = 3 * 2 * 2 * 2 * 4;
  EXPECT_GT(activations("image_patches_per_row=4096"),
            activations("image_patches_per_row=0") + 4 * 4096 * kBytesOfPatch);
  // Nothing of a frozen tower is kept for a backward pass.
  const std::string all = "image_patches_per_row=4096 lora_rank=0 remat_policy=minimal freeze_vision_encoder_params=";
  EXPECT_LT(activations(all + "true"), activations(all + "false") / 3 * 2);
}

TEST_F(VisionTraining, SoundsHaveColumnsOfTheirOwn) {
  folder_.Write("media/files/set.jsonl",
                R"({"question": "What?", "answer": "So.", "a": "long.flac", "b": "stereo.wav"})");
  const auto run = [&](const std::string& keys) {
    return Shell("weft sft " + Model("qwen3_omni_moe") + "use_audio=true train_files=media/files/set.jsonl steps=2 " +
                 "eval_files=media/files/set.jsonl train_audio_column=a learning_rate=1e-2 checkpoint_period=1 " +
                 "save_checkpoint_on_start=true " + keys);
  };
  ASSERT_THAT(run("run_name=same"), Exits(0, "1 sound, with up to 3 chunks"));
  EXPECT_THAT(Trained("same"), testing::UnorderedElementsAre("text", "audio_encoder/projector"));
  EXPECT_NEAR(Numbers("same", "eval/avg_loss").at(0), Numbers("same").at(1), 1e-5);
  ASSERT_THAT(run("run_name=other eval_audio_column=b"), Exits(0));
  EXPECT_GT(std::abs(Numbers("other", "eval/avg_loss").at(0) - Numbers("other").at(1)), 1e-3);
  EXPECT_THAT(run("run_name=small audio_chunks_per_row=2"), Exits(2, "the data needs audio_chunks_per_row=3"));
}

TEST_F(VisionTraining, NoRunDropsPicturesInSilence) {
  std::string late = R"({"text": "Once.", "question": "Why?", "answer": "1", "chosen": "So.", "rejected": "No."})";
  late += "\n" + late.substr(0, late.size() - 1) + R"(, "image": "tiny.png"})";
  folder_.Write("media/files/set.jsonl", late);
  const std::string data = Model() + "train_files=media/files/set.jsonl steps=1 max_target_length=128 ";
  for (const std::string& command :
       {"sft " + data + "max_bad_records=5", "dpo " + data + "use_multimodal=true",
        "rl " + data + "use_multimodal=true", "train load_parameters_path=" + data + "use_multimodal=true"}) {
    EXPECT_THAT(Shell("weft " + command), Exits(2, "only weft sft with use_multimodal=true")) << command;
  }
  EXPECT_THAT(Sft("use_multimodal=false train_files=vision_sft/questions.tfrecord"),
              Exits(0, "warning: vision_sft/questions.tfrecord has images, and only its text is read"));
  EXPECT_THAT(Sft("run_name=b train_image_column=picture train_files=media/files/set.jsonl"),
              Exits(2, "no images in the column picture"));
}

TEST_F(VisionTraining, BadRecordsAreNamedAndCanBeSkipped) {
  folder_.Write("media/files/cut.png", Read("media/files/rgb.png").substr(0, 200));
  const std::string good = R"({"question": "Q", "answer": "A", "image": "tiny.png"})";
  std::string all = good;
  const std::vector<std::pair<std::string, std::string>> faults{
      {R"("image": "absent.png")", "image 1: there is no file"},
      {R"("image": "frames")", "image 1: there is no file"},
      {R"("image": ["tiny.png", "cut.png"])", "image 2: cannot use the image cut.png"},
      {R"("image": "stereo.wav")", "stereo.wav: it is not a JPEG"},
      {R"("image": "https://example.invalid/a.png")", "Weft fetches none"},
      {R"("image": "data:image/png;base64,???")", "it is not a data URL"},
      {R"("image": 7)", "it must be a path"},
      {R"("image": {"width": 3})", "neither bytes nor a path"},
      {R"("system": "<|image|>")", "placeholder"},
      {R"("system": "<|image|><|image|>", "image": "tiny.png")", "placeholder"},
      {R"("messages": [{"role": "user", "content": [{"type": "image"}]}])", "no column holds it"}};
  for (const auto& [fields, message] : faults) {
    const std::string bad =
        "\n"
        R"({"question": "Q", "answer": "A", )" +
        fields + "}";
    all += bad;
    folder_.Write("media/files/set.jsonl", good + bad);
    EXPECT_THAT(Sft("train_files=media/files/set.jsonl"), Exits(1, "set.jsonl:2: ", message)) << fields;
  }
  folder_.Write("media/files/set.jsonl", all);
  EXPECT_THAT(Sft("train_files=media/files/set.jsonl max_bad_records=11"),
              Exits(0, "left out 11 bad records", "1 image,"));
}

// A square or a bar of some colour, somewhere on a noisy ground.
struct DrawnPicture {
  static constexpr int kSide = 16;
  static constexpr std::array kQuestions{"Colour?", "Side?", "Shape?"};

  explicit DrawnPicture(Random random) {
    constexpr std::array kColours{std::pair("red", 1), std::pair("green", 2), std::pair("blue", 4),
                                  std::pair("yellow", 3)};
    const auto [colour, channels] = kColours.at(random.Below(0, kColours.size()));
    const bool right = random.Below(1, 2) == 1, bar = random.Below(2, 2) == 1;
    answers = {colour, right ? "right" : "left", bar ? "bar" : "square"};
    const uint64_t width = bar ? 2 : 6, height = bar ? 10 : 6;
    const uint64_t left = (right ? kSide / 2 : 0) + random.Below(3, kSide / 2 - width + 1);
    const uint64_t top = random.Below(4, kSide - height + 1);
    std::string rows;
    for (uint64_t y = 0; y < kSide; ++y) {
      rows += '\0';  // No filter.
      for (uint64_t at = 0; at < uint64_t{3} * kSide; ++at) {
        const bool lit = at / 3 - left < width && y - top < height && (channels >> at % 3 & 1) != 0;
        rows += static_cast<char>((lit ? 190 : 0) + random.Below(5 + rows.size(), 60));
      }
    }
    std::string packed(2 * rows.size(), '\0');
    uLongf size = packed.size();
    compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(rows.data()), rows.size());
    png = "\x89PNG\r\n\x1a\n" + Chunk("IHDR" + Word(kSide) + Word(kSide) + std::string{8, 2, 0, 0, 0}) +
          Chunk("IDAT" + packed.substr(0, size)) + Chunk("IEND");
  }

  static std::string Word(uint64_t value) {
    std::string bytes;
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(value >> shift);
    return bytes;
  }
  static std::string Chunk(const std::string& data) {
    return Word(data.size() - 4) + data + Word(crc32(0, reinterpret_cast<const Bytef*>(data.data()), data.size()));
  }

  std::string png;
  std::array<std::string, 3> answers;
};

TEST_F(VisionTraining, ASmallModelAnswersAboutNewPicturesOnlyIfItSeesThem) {
  constexpr int kTrained = 2400, kHeldOut = 36;
  std::string data;
  for (int i = 0; i < kTrained; ++i) {
    const DrawnPicture picture(Random(1).Fork(i));
    data += Json{{"image", "data:image/png;base64," + ToBase64(picture.png)},
                 {"question", DrawnPicture::kQuestions.at(i % 3)},
                 {"answer", picture.answers.at(i % 3)}}
                .dump() +
            "\n";
  }
  folder_.Write("shapes.jsonl", data);
  folder_.Write("seer.yml", R"(
use_multimodal: true
vision_encoder_block: gemma3
image_size_for_vit: 16
patch_size_for_vit: 4
conv_stride_for_vit: 4
vision_output_length: 4
hidden_size_for_vit: 32
intermediate_size_for_vit: 64
num_attention_heads_for_vit: 2
num_hidden_layers_for_vit: 1
decoder_block: gemma3
sliding_window_size: 48
base_emb_dim: 32
base_mlp_dim: 64
base_num_query_heads: 2
base_num_kv_heads: 2
head_dim: 16
base_num_decoder_layers: 2
)");
  ASSERT_THAT(Shell("weft sft seer.yml tokenizer_path=media/tokenizer chat_template_path=media/templates/gemma3.jinja "
                    "train_files=shapes.jsonl freeze_vision_encoder_params=false max_target_length=48 "
                    "per_device_batch_size=16 learning_rate=1e-3 learning_rate_final_fraction=0.3 num_epoch=8"),
              Exits(0));

  int seeing = 0, blind = 0;
  for (int i = 0; i < kHeldOut; ++i) {
    const DrawnPicture picture(Random(2).Fork(i));
    folder_.Write("new.png", picture.png);
    const auto is_right = [&](const char* keys) {
      const Outcome outcome =
          Shell(fmt::format("weft decode out/sft use_chat_template=true 'prompt={}' max_new_tokens=8 {}",
                            DrawnPicture::kQuestions.at(i % 3), keys));
      EXPECT_THAT(outcome, Exits(0));
      return outcome.out == picture.answers.at(i % 3) + "\n" ? 1 : 0;
    };
    seeing += is_right("image_path=new.png");
    blind += is_right("");
  }
  std::cout << fmt::format("Of {} answers, {} are right with the picture, and {} without\n", kHeldOut, seeing, blind);
  EXPECT_GE(seeing, kHeldOut * 5 / 6);
  EXPECT_LE(blind, kHeldOut * 6 / 10);  // Guessing gets 5 of 12.
}

}  // namespace
}  // namespace weft
