#include "weft/train/teacher.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/random.h"
#include "weft/config/keys.h"
#include "weft/graph/scan.h"
#include "weft/models/model.h"
#include "weft/train/recipes.h"

namespace weft {
namespace {

// The teacher reads the student's ids, so it does not matter that a base model and its chat model differ in their EOS.
bool SameTokens(const Tokenizer& a, const Tokenizer& b) {
  if (a.size() != b.size()) return false;
  for (int32_t id = 0; id < a.size(); ++id) {
    if (a.Bytes(id) != b.Bytes(id)) return false;
  }
  return true;
}

// Every weight, with nothing of it held.
NamedPieces Unheld(const Weights& weights) {
  NamedPieces all;
  for (const Weight& weight : weights) all[weight.name] = {weight.parameter.dtype(), weight.parameter.shape()};
  return all;
}

// The student's pieces as pieces of the teacher's weight. A shorter stack has its first and last layers, and evenly
// spaced ones between.
Pieces SeenFromTeacher(const Weight& theirs, const std::string& name, const Pieces& ours) {
  const Type& type = theirs.parameter.type();
  if (type.shape == ours.shape) return ours;
  const bool shorter = type.rank() > 0 && type.axis(0) == kLayersAxis && type.rank() == std::ssize(ours.shape) &&
                       ours.shape[0] < type.shape[0] &&
                       std::equal(ours.shape.begin() + 1, ours.shape.end(), type.shape.begin() + 1);
  Require<UsageError>(shorter,
                      "the teacher's {} is {}, and cannot be copied to the student's {}, which is {}. Only the number "
                      "of layers may differ; name the weights that fit in distill_weights_copy_map",
                      theirs.name, type, name, Describe(ours.dtype, ours.shape));
  Pieces pieces{ours.dtype, type.shape};
  const int64_t gaps = std::max<int64_t>(ours.shape[0] - 1, 1);
  for (const Piece& piece : ours.local) {
    for (int64_t i = 0; i < piece.array.shape()[0]; ++i) {
      Piece& layer = pieces.local.emplace_back(Piece{piece.array.Rows(i, i + 1), piece.offset});
      layer.offset[0] = ((piece.offset[0] + i) * (type.shape[0] - 1) + gaps / 2) / gaps;
    }
  }
  return pieces;
}

}  // namespace

void SetTeacher(Config& student, const std::function<Config(const std::string& source, const Config& given)>& open) {
  const auto config = std::make_shared<Config>(LoadConfig("distill", student.teacher_overrides));
  const Config stored = open(student.teacher.empty() ? config->load_parameters_path : student.teacher, *config);
  AdoptModel(*config, stored);
  AdoptAdapters(*config, stored);
  Adopt(*config, student, {"dtype", "logits_dot_in_fp32"});
  if (!config->IsSet("weight_dtype")) config->weight_dtype = config->dtype;
  student.teacher_model = config;

  if (student.init_from_teacher) Adopt(student, *config, KeysOfGroup("Model"));
  Adopt(student, *config, {"vocab_size", "eos_token_ids"});
}

Teacher::Teacher(Config& student) {
  SetTeacher(student, [&](const std::string& source, const Config& given) {
    Require<UsageError>(!source.empty(), "distillation needs a teacher. Name one with teacher=MODEL");
    return (model_ = Pretrained::Open(source, given))->config();
  });
  config_ = student.teacher_model;
}

void Teacher::RequireSameWords(const Config& student, const Pretrained* start) const {
  Require<UsageError>(student.vocab_size == config_->vocab_size,
                      "the student has vocab_size={} and the teacher {}. They must have one vocabulary",
                      student.vocab_size, config_->vocab_size);
  const std::optional<Tokenizer> ours = start != nullptr ? start->LoadTokenizer() : std::nullopt;
  const std::optional<Tokenizer> theirs = ours ? model_->LoadTokenizer() : std::nullopt;
  Require<UsageError>(!theirs || SameTokens(*ours, *theirs),
                      "the student {} and the teacher {} have different tokenizers. Choose models that share one",
                      start != nullptr ? start->Describe() : "", model_->Describe());
}

std::string Teacher::Fingerprint() const {
  NamedPieces corners = Unheld(ModelWeights(*config_));
  for (auto& [name, pieces] : corners) {
    Shape corner = pieces.shape;
    for (int64_t& size : corner) size = std::min<int64_t>(size, 4);
    pieces.local = {{Array(pieces.dtype, corner), Shape(corner.size())}};
  }
  Load(corners);
  std::string bytes;
  for (const std::string_view key : KeysOfGroup("Model")) {
    if (const Key* model = FindKey(key); model->Get(*config_) != model->Default()) bytes += model->Get(*config_);
  }
  for (const auto& [name, pieces] : corners) {
    const Array& corner = pieces.local[0].array;
    bytes.append(reinterpret_cast<const char*>(corner.data()), corner.bytes());
  }
  return std::to_string(Random(0).Fork(bytes).Bits(0));
}

void Teacher::Initialize(const Config& student, const NamedPieces& weights) const {
  const Weights theirs = ModelWeights(*config_);
  std::map<std::string, std::string> names;  // The student's for each of the teacher's.
  for (const Weight& weight : theirs) {
    if (student.init_from_teacher && weights.contains(weight.name)) names[weight.name] = weight.name;
  }
  for (const std::string& entry : student.distill_weights_copy_map) {
    const std::string from = entry.substr(0, entry.rfind('='));
    const std::string to = entry.substr(from.size() + 1);
    const std::vector<bool> matching = Matching("distill_weights_copy_map", {from}, theirs, Extent::kWhole);
    for (size_t i = 0; i < theirs.size(); ++i) {
      if (matching[i]) names[theirs[i].name] = to == from ? theirs[i].name : to;
    }
  }
  if (names.empty()) return;
  Require<UsageError>(student.weight_form == config_->weight_form,
                      "the student cannot start from the teacher's weights unless it has its weight_form={}",
                      config_->weight_form);

  NamedPieces into = Unheld(theirs);
  for (const Weight& weight : theirs) {
    const auto name = names.find(weight.name);
    if (name == names.end()) continue;
    Require<UsageError>(weights.contains(name->second), "distill_weights_copy_map: the student has no weight {}",
                        name->second);
    into[weight.name] = SeenFromTeacher(weight, name->second, weights.at(name->second));
  }
  Load(into);
  Log("Copied {} of the student's {} weights from the teacher", names.size(), weights.size());
}

}  // namespace weft
