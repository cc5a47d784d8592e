#pragma once

#include "support/files.h"

namespace weft {

// Makes a folder of one of the tiny models that see, with a tokenizer and its family's chat template.
inline void CopySeeingModel(const std::string& name, const Path& folder) {
  MakeFolder(folder);
  for (const char* file : {"config.json", "model.safetensors"})
    CopyFile(Fixture("multimodal") / name / file, folder / file);
  std::filesystem::copy(Fixture("media/tokenizer"), folder);
  const std::string family = name.starts_with("qwen") ? "qwen" : name.substr(0, name.find('_'));
  CopyFile(Fixture("media/templates") / (family + ".jinja"), folder / "chat_template.jinja");
}

}  // namespace weft
