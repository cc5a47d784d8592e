#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/base/files.h"

namespace weft {

// Each *_fuzz.cc defines these two. Fuzz may throw an Error, and any other exception is a finding.
std::vector<std::string> Seeds();
void Fuzz(std::string_view input);

Path FixturePath(const Path& name);
std::string ReadFixture(const Path& name);

// The path of a scratch file of that name, which now holds `bytes`.
Path AsFile(const Path& name, std::string_view bytes);

// Reports a finding unless `holds`.
void Check(bool holds, const char* claim);

}  // namespace weft
