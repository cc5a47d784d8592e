#include "weft/checkpoint/orbax/aggregate.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/checkpoint/orbax/zarr_layout.h"

namespace weft::orbax {
namespace {

using Json = nlohmann::json;

constexpr int kMostAggregateNesting = 32;
constexpr int64_t kMostItems = 1 << 20;
constexpr size_t kLongestKey = 255;
constexpr uint64_t kArrayExtension = 1;
constexpr uint64_t kScalarExtension = 3;

// The library parses by recursion and believes declared sizes, so this goes first.
class Limits final : public Json::json_sax_t {
 public:
  bool null() override { return Item(); }
  bool boolean(bool /*value*/) override { return Item(); }
  bool number_integer(number_integer_t /*value*/) override { return Item(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return Item(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return Item(); }
  bool string(string_t& /*value*/) override { return Item(); }
  bool binary(binary_t& /*value*/) override { return Item(); }
  bool key(string_t& value) override { return value.size() <= kLongestKey; }
  bool start_object(size_t /*size*/) override { return Item() && ++depth_ <= kMostAggregateNesting; }
  bool start_array(size_t size) override { return start_object(size); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return end_object(); }
  bool parse_error(size_t /*place*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool Item() { return ++items_ <= kMostItems; }

  int depth_ = 0;
  int64_t items_ = 0;
};

std::string_view TextOf(const Json::binary_t& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Json Unpack(std::string_view bytes) {
  Limits limits;
  Require(Json::sax_parse(bytes, &limits, Json::input_format_t::msgpack),
          "it is not MessagePack of at most {} levels and {} items", kMostAggregateNesting, kMostItems);
  return Json::from_msgpack(bytes);
}

// Flax packs an array as its shape, the name of its type, and its bytes.
void AddArray(const std::string& name, const Json& packed, Values& values) {
  const Shape shape = packed.at(0);
  if (Count(shape) == 0) return;
  const std::string json = PlainZarrJson(packed.at(1).get<std::string>(), shape, shape, /*checked=*/false);
  const ZarrLayout keys{.keys_start_with_c = true, .separator = "."};
  values[name + "/zarr.json"] = Value::Holding(json);
  values[name + "/" + keys.KeyOf(Shape(shape.size()))] = Value::Holding(TextOf(packed.at(2).get_binary()));
}

void Collect(const Json& node, TreePath& path, Aggregate& into) {
  if (node.is_structured()) {
    for (const auto& [key, child] : node.items()) {
      path.push_back(key);
      Collect(child, path, into);
      path.pop_back();
    }
  } else if (node.is_string() && node.get_ref<const std::string&>().starts_with("PLACEHOLDER://")) {
    into.arrays.push_back(path);
  } else if (node.is_binary()) {
    const Json::binary_t& bytes = node.get_binary();
    if (bytes.subtype() != kArrayExtension && bytes.subtype() != kScalarExtension) return;
    into.arrays.push_back(path);
    AddArray(StoredName(path), Unpack(TextOf(bytes)), into.values);
  }
}

}  // namespace

Aggregate ParseAggregate(std::string_view bytes) {
  try {
    Aggregate aggregate;
    TreePath path;
    Collect(Unpack(bytes), path, aggregate);
    return aggregate;
  } catch (const Json::exception& error) {
    Fail("an array in it is malformed: {}", error.what());
  }
}

std::string StoredName(const TreePath& path) { return fmt::format("{}", fmt::join(path, ".")); }

}  // namespace weft::orbax
