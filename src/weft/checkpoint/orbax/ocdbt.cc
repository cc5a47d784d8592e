#include "weft/checkpoint/orbax/ocdbt.h"

#include <algorithm>
#include <vector>

#include "weft/base/error.h"
#include "weft/checkpoint/orbax/bytes.h"
#include "weft/hub/names.h"

namespace weft::orbax {
namespace {

using Numbers = std::vector<uint64_t>;

constexpr int64_t kMostNodeBytes = 256 << 20;  // Orbax cuts its nodes at 100 MB.
constexpr uint64_t kMostIndexBytes = 1 << 30;
constexpr uint64_t kEntryBytes = 256;  // About what a key or a file takes in memory, besides its name.
constexpr uint64_t kLongestName = 65535;
constexpr uint64_t kTallest = 32;
constexpr uint64_t kNowhere = UINT64_MAX;  // The offset of an empty tree's root.

struct DataFile {
  std::shared_ptr<const std::string> path;
  std::string base;  // What the paths in a node in this file are relative to.
};

struct Node {
  Value place;
  std::string base;
  std::string prefix;  // Of all its keys.
  uint64_t height = 0;
};

// A manifest and a node have the same frame.
std::string BodyOf(std::string_view bytes, std::string_view magic) {
  Wire header = WireOver(bytes);
  Require(header.Take(magic.size()) == magic, "it does not start as OCDBT does");
  const uint64_t length = LittleEndian(header.Take(8));
  Require(length == bytes.size(), "it has {} bytes, and should have {}", bytes.size(), length);
  Wire rest = WireOver(WithoutChecksum(bytes));
  rest.Take(bytes.size() - header.rest().size());
  const uint64_t version = rest.TakeVarint();
  const uint64_t compression = rest.TakeVarint();
  Require(version == 0 && compression <= 1, "it has format {} and compression {}, which are newer than Weft", version,
          compression);
  return compression == 0 ? std::string(rest.rest()) : Unzstd(rest.rest(), kMostNodeBytes);
}

Numbers Column(Wire& cursor, uint64_t count) {
  Numbers column(count);
  for (uint64_t& number : column) number = cursor.TakeVarint();
  return column;
}

Value PlaceOf(const std::vector<DataFile>& files, uint64_t id, uint64_t offset, uint64_t size) {
  Require(id < files.size(), "it points into a file that it does not list");
  return {files[id].path, offset, size};
}

class Reader {
 public:
  explicit Reader(Path folder) : folder_(std::move(folder)) {}

  Values Read() {
    Path at = folder_ / kOcdbtManifest;
    try {
      std::vector<Node> pending = Root(BodyOf(ReadFile(at, kMostNodeBytes), kManifestMagic));
      while (!pending.empty()) {
        const Node node = std::move(pending.back());
        pending.pop_back();
        at = *node.place.file;
        Visit(node, pending);
      }
    } catch (const Error& error) {
      Fail("the index in {} is damaged or unreadable: {}", at.string(), error.what());
    }
    return std::move(values_);
  }

 private:
  // Shared prefixes and shared nodes let a few bytes stand for very many.
  void Spend(uint64_t bytes) {
    spent_ += bytes;
    Require(spent_ <= kMostIndexBytes, "it takes more than the {} bytes that an index may", kMostIndexBytes);
  }

  uint64_t Count(Wire& cursor) {
    const uint64_t count = cursor.TakeVarint();
    Require(count <= cursor.rest().size(), "it ends too early");
    Spend(count * kEntryBytes);
    return count;
  }

  struct Names {
    std::vector<std::string> names;
    Numbers heads;  // The length of a leading part of each.
  };

  // Each name is stored as what it adds to the start of the one before.
  Names ReadNames(Wire& cursor, std::string_view prefix, bool with_heads) {
    const uint64_t count = Count(cursor);
    if (count == 0) return {};
    const Numbers shared = Column(cursor, count - 1);
    const Numbers added = Column(cursor, count);
    Names result{.heads = with_heads ? Column(cursor, count) : Numbers(count)};
    std::string name;
    for (size_t i = 0; i < count; ++i) {
      const uint64_t kept = i == 0 ? 0 : shared[i - 1];
      Require(kept <= name.size(), "a name in it is malformed");
      name.resize(kept);
      name += cursor.Take(added[i]);
      Require(result.heads[i] <= name.size() && prefix.size() + name.size() <= kLongestName,
              "a name in it is malformed");
      Spend(prefix.size() + name.size());
      result.heads[i] += prefix.size();
      result.names.push_back(std::string(prefix) + name);
    }
    return result;
  }

  std::vector<DataFile> ReadFiles(Wire& cursor, std::string_view base) {
    const auto [names, heads] = ReadNames(cursor, base, /*with_heads=*/true);
    std::vector<DataFile> files;
    for (size_t i = 0; i < names.size(); ++i) {
      Require(names[i].empty() || StaysInside(names[i]), "it points to {:?}, outside its folder", names[i]);
      files.push_back({std::make_shared<std::string>(folder_ / names[i]), names[i].substr(0, heads[i])});
    }
    return files;
  }

  // The manifest ends its list of recent versions with the newest.
  std::vector<Node> Root(std::string_view manifest) {
    Wire cursor = WireOver(manifest);
    cursor.Take(16);  // The database's id.
    Require(cursor.TakeVarint() == 0, "its manifests are numbered, which Orbax's are not");
    Column(cursor, 2);  // From here on, settings for writers.
    cursor.Take(1);
    if (cursor.TakeVarint() != 0) cursor.Take(4);
    const std::vector<DataFile> files = ReadFiles(cursor, "");
    const uint64_t count = Count(cursor);
    Require(count > 0, "it has no version");
    Column(cursor, count);  // Their numbers.
    const auto height = static_cast<uint8_t>(cursor.Take(count).back());
    const uint64_t id = Column(cursor, count).back();
    const uint64_t offset = Column(cursor, count).back();
    const uint64_t size = Column(cursor, count).back();
    if (offset == kNowhere) return {};
    Require(height <= kTallest, "its tree has more than {} levels", kTallest);
    const Value place = PlaceOf(files, id, offset, size);
    return {{place, files[id].base, "", height}};
  }

  void Visit(const Node& node, std::vector<Node>& pending) {
    const std::string body = BodyOf(node.place.Read(kMostNodeBytes), kNodeMagic);
    Spend(node.place.size + body.size());
    Wire cursor = WireOver(body);
    Require(LittleEndian(cursor.Take(1)) == node.height, "a node is at the wrong level of the tree");
    const std::vector<DataFile> files = ReadFiles(cursor, node.base);
    const auto [keys, heads] = ReadNames(cursor, node.prefix, /*with_heads=*/node.height > 0);
    Require(!keys.empty(), "a node is empty");
    if (node.height == 0) return ReadLeaf(cursor, files, keys);
    const Numbers ids = Column(cursor, keys.size());
    const Numbers offsets = Column(cursor, keys.size());
    const Numbers sizes = Column(cursor, keys.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      const Value place = PlaceOf(files, ids[i], offsets[i], sizes[i]);
      Spend(files[ids[i]].base.size());
      pending.push_back({place, files[ids[i]].base, keys[i].substr(0, heads[i]), node.height - 1});
    }
  }

  void ReadLeaf(Wire& cursor, const std::vector<DataFile>& files, const std::vector<std::string>& keys) {
    const Numbers sizes = Column(cursor, keys.size());
    const Numbers kinds = Column(cursor, keys.size());  // 1 for a value in a data file, 0 for one in the node.
    const Numbers ids = Column(cursor, std::ranges::count(kinds, 1));
    const Numbers offsets = Column(cursor, ids.size());
    for (size_t i = 0, apart = 0; i < keys.size(); apart += kinds[i++]) {
      Require(kinds[i] <= 1, "a value in it is of an unknown kind");
      Value value =
          kinds[i] == 0 ? Value::Holding(cursor.Take(sizes[i])) : PlaceOf(files, ids[apart], offsets[apart], sizes[i]);
      Require(values_.emplace(keys[i], std::move(value)).second, "it has the key {:?} twice", keys[i]);
    }
  }

  Path folder_;
  Values values_;
  uint64_t spent_ = 0;
};

}  // namespace

Values ReadOcdbt(const Path& folder) { return Reader(folder).Read(); }

}  // namespace weft::orbax
