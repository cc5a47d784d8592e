#include "weft/checkpoint/piece_files.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/base/error.h"
#include "weft/checkpoint/piece_index.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/cluster/agree.h"

namespace weft {
namespace {

constexpr int64_t kMostPieceIndexBytes = 1 << 30;

std::string PlainName(std::string_view stem) { return fmt::format("{}.safetensors", stem); }
std::string IndexName(std::string_view stem) { return fmt::format("{}.index.json", stem); }
Box BoxOf(const Piece& piece) { return {piece.offset, piece.array.shape()}; }
Box AllOf(const Shape& shape) { return {Shape(shape.size()), shape}; }

bool HoldsWhole(const NamedPieces::value_type& tensor) {
  const auto is_whole = [&](const Piece& piece) { return piece.primary && piece.array.shape() == tensor.second.shape; };
  return std::ranges::any_of(tensor.second.local, is_whole);
}

std::string PieceName(std::string_view stem, int rank) { return fmt::format("{}-{:05}.safetensors", stem, rank); }

struct Written {
  PieceIndex index;
  Checksums sums;  // Of no bytes, if there was nothing to write.
};

Written WriteOwn(const Path& folder, std::string_view stem, const NamedPieces& tensors, bool only_primary) {
  const std::string file = PieceName(stem, cluster::Rank());
  Written written;
  NamedArrays arrays;
  for (const auto& [name, pieces] : tensors) {
    StoredTensor& stored = written.index[name] = {pieces.dtype, pieces.shape};
    for (const Piece& piece : pieces.local) {
      if (only_primary && !piece.primary) continue;
      const std::string key = fmt::format("{}@{}", name, fmt::join(piece.offset, ","));
      if (arrays.emplace(key, piece.array).second) stored.parts.push_back({file, key, BoxOf(piece)});
    }
  }
  if (!arrays.empty()) written.sums = WriteSafetensors(folder / file, arrays);
  return written;
}

void WriteIndex(const Path& folder, std::string_view stem, const PieceIndex& index, NamedChecksums& files) {
  const std::string text = ToJson(index);
  WriteFile(folder / IndexName(stem), text);
  files[IndexName(stem)] = Checksums::Of(text);
  std::erase_if(files, [](const auto& file) { return file.second.bytes == 0; });
}

PieceIndex Merge(const std::vector<std::string>& indexes) {
  PieceIndex all;
  for (const std::string& json : indexes) {
    for (const auto& [name, tensor] : ParsePieceIndex(json)) {
      auto& parts = all.try_emplace(name, StoredTensor{tensor.dtype, tensor.shape}).first->second.parts;
      parts.insert(parts.end(), tensor.parts.begin(), tensor.parts.end());
    }
  }
  for (const auto& [name, tensor] : all) RequireCovered(name, tensor, AllOf(tensor.shape));
  return all;
}

PieceIndex IndexOfPlainFile(const Path& path, const NamedChecksums& files) {
  const SafetensorsReader reader(path, ChecksumsOf(path, files));
  PieceIndex index;
  for (const auto& [name, entry] : reader.entries()) {
    index[name] = {*reader.Readable(name).dtype, entry.shape, {{path.filename(), name, AllOf(entry.shape)}}};
  }
  return index;
}

void RequireSameTensors(const Path& path, const PieceIndex& index, const NamedPieces& into) {
  for (const auto& [name, pieces] : into) {
    const std::string expected = Describe(pieces.dtype, pieces.shape);
    Require(index.contains(name), "{} has no tensor '{}', expected as {}", path.string(), name, expected);
    const StoredTensor& stored = index.at(name);
    Require(stored.shape == pieces.shape && IsFloat(stored.dtype) == IsFloat(pieces.dtype),
            "{} has tensor '{}' as {}, expected as {}", path.string(), name, Describe(stored.dtype, stored.shape),
            expected);
  }
  for (const auto& [name, stored] : index) {
    Require(into.contains(name), "{} has tensor '{}' as {}, for which this config has no place", path.string(), name,
            Describe(stored.dtype, stored.shape));
  }
}

template <class Action>
auto Blaming(const Path& path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    Fail("{} is damaged: {}", path.string(), error.what());
  }
}

PieceIndex ReadIndex(const Path& path, const NamedChecksums& files) {
  const CheckedFile file(path, ChecksumsOf(path, files));
  Require(file.size() <= kMostPieceIndexBytes, "{} is too large for an index", path.string());
  std::string text(file.size(), '\0');
  file.Read(0, std::as_writable_bytes(std::span(text)));
  return Blaming(path, [&] { return ParsePieceIndex(text); });
}

}  // namespace

NamedChecksums WritePieces(const Path& folder, std::string_view stem, const NamedPieces& tensors) {
  NamedChecksums files;
  if (cluster::Any(cluster::IsFirst() && std::ranges::all_of(tensors, HoldsWhole))) {
    cluster::Together([&] {
      if (cluster::IsFirst()) files[PlainName(stem)] = WriteSafetensors(folder / PlainName(stem), Assemble(tensors));
    });
    return files;
  }
  Written own;
  cluster::Together([&] { own = WriteOwn(folder, stem, tensors, /*only_primary=*/true); });
  const std::vector<std::string> indexes = cluster::AllGather(ToJson(own.index));
  const std::vector<std::string> sizes = cluster::AllGather(std::to_string(own.sums.bytes));
  const std::vector<std::string> sums = cluster::AllGather(own.sums.Hex());
  cluster::Together([&] {
    if (!cluster::IsFirst()) return;
    for (int rank = 0; rank < cluster::Size(); ++rank) {
      files[PieceName(stem, rank)] = Checksums::FromHex(std::stoll(sizes[rank]), sums[rank]);
    }
    WriteIndex(folder, stem, Merge(indexes), files);
  });
  return files;
}

NamedChecksums WriteOwnPieces(const Path& folder, std::string_view stem, const NamedPieces& tensors) {
  const Written own = WriteOwn(folder, stem, tensors, /*only_primary=*/false);
  NamedChecksums files{{PieceName(stem, cluster::Rank()), own.sums}};
  WriteIndex(folder, stem, own.index, files);
  return files;
}

void ReadPieces(const Path& folder, std::string_view stem, const NamedChecksums& files, const NamedPieces& into) {
  const auto has = [&](const std::string& name) {
    return files.empty() ? Inspect(folder / name).exists() : files.contains(name);
  };
  const bool plain = has(PlainName(stem));
  Require(plain || has(IndexName(stem)), "{} is not whole: it has neither {} nor {}", folder.string(), PlainName(stem),
          IndexName(stem));
  const Path path = folder / (plain ? PlainName(stem) : IndexName(stem));
  const PieceIndex index = plain ? IndexOfPlainFile(path, files) : ReadIndex(path, files);
  RequireSameTensors(path, index, into);

  // By file, since there may be more files than a process can have open.
  std::map<std::string, std::vector<std::pair<const StoredTensor::Part*, const Piece*>>> reads;
  for (const auto& [name, pieces] : into) {
    const StoredTensor& stored = index.at(name);
    for (const Piece& piece : pieces.local) {
      const Box wanted = BoxOf(piece);
      Blaming(path, [&] { RequireCovered(name, stored, wanted); });
      for (const StoredTensor::Part& part : stored.parts) {
        if (CountShared(part.box, wanted) > 0) reads[part.file].emplace_back(&part, &piece);
      }
    }
  }
  for (const auto& [file, pairs] : reads) {
    const SafetensorsReader reader(folder / file, ChecksumsOf(folder / file, files));
    for (const auto& [part, piece] : pairs) {
      Require(reader.Readable(part->key).shape == part->box.shape, "{} and {} disagree on the shape of '{}'",
              path.string(), file, part->key);
      reader.ReadOverlap(part->key, part->box.offset, *piece);
    }
  }
}

}  // namespace weft
