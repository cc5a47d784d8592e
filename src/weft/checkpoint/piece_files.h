#pragma once

#include <string_view>

#include "weft/base/files.h"
#include "weft/base/pieces.h"
#include "weft/checkpoint/checksums.h"

namespace weft {

// Every process calls it, and writes its primary pieces to STEM-<rank>.safetensors. STEM.index.json says where each is.
// Tensors that the first process holds whole go to a plain STEM.safetensors instead. A fault is thrown everywhere.
// The first process gets the checksums of all these files.
NamedChecksums WritePieces(const Path& folder, std::string_view stem, const NamedPieces& tensors);

// The same for this process alone, which writes all its pieces, primary or not. It alone can read them.
NamedChecksums WriteOwnPieces(const Path& folder, std::string_view stem, const NamedPieces& tensors);

// Fills the pieces from either form, however it was cut, and opens only the files that hold part of them.
// It casts between float types. If a tensor is missing, extra or misshapen, it fills none.
void ReadPieces(const Path& folder, std::string_view stem, const NamedChecksums& files, const NamedPieces& into);

}  // namespace weft
