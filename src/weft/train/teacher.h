#pragma once

#include "weft/pretrained/pretrained.h"

namespace weft {

// Sets the student's teacher_model, and those of its unset keys that follow the teacher. `open` gives the config that
// the teacher's weights were stored with.
void SetTeacher(Config& student, const std::function<Config(const std::string& source, const Config& given)>& open);

// The model that a student is distilled from.
class Teacher {
 public:
  explicit Teacher(Config& student);  // It calls SetTeacher.

  const Pretrained& model() const { return *model_; }
  const Config& config() const { return *config_; }

  // Fails unless a token means the same to both. `start` is where the student's weights come from, if from anywhere.
  void RequireSameWords(const Config& student, const Pretrained* start) const;

  // Of its keys and a corner of every weight, so the same wherever it lies and however it is sharded.
  std::string Fingerprint() const;

  void Load(const NamedPieces& into) const { model_->LoadPieces(*config_, into); }

  // Writes over the weights of a new student that init_from_teacher or distill_weights_copy_map name.
  void Initialize(const Config& student, const NamedPieces& weights) const;

 private:
  std::unique_ptr<Pretrained> model_;
  std::shared_ptr<const Config> config_;
};

}  // namespace weft
