#include "weft/arrow/column.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/utf8.h>

#include <cstring>

namespace weft {
namespace {

using arrow::Type;

// A column, or a field of a struct under its dotted name.
struct Leaf {
  std::string name;
  std::vector<int> indices;
  const arrow::DataType* type;
};

void AddLeaves(const arrow::FieldVector& fields, const std::string& prefix, std::vector<int> indices,
               std::vector<Leaf>& leaves) {
  for (indices.push_back(0); const auto& field : fields) {
    if (field->type()->id() == Type::STRUCT) {
      AddLeaves(field->type()->fields(), prefix + field->name() + ".", indices, leaves);
    } else {
      leaves.push_back({prefix + field->name(), indices, field->type().get()});
    }
    ++indices.back();
  }
}

bool IsText(const arrow::DataType& type) {
  if (type.id() == Type::DICTIONARY) return IsText(*static_cast<const arrow::DictionaryType&>(type).value_type());
  return arrow::is_base_binary_like(type.id()) || arrow::is_binary_view_like(type.id());
}

bool IsIds(const arrow::DataType& type) {
  const bool list = type.id() == Type::LIST || type.id() == Type::LARGE_LIST || type.id() == Type::FIXED_SIZE_LIST;
  return list && arrow::is_integer(type.field(0)->type()->id());
}

}  // namespace

void ColumnReader::Check(const arrow::Status& status) const {
  if (status.ok()) return;
  Fail("{}{}: {}. {}", path_.string(), rows_ > 0 ? fmt::format(", after record {}", rows_) : "", status.message(),
       status.IsOutOfMemory() ? "The file is damaged, or needs writing again in smaller batches"
                              : "If the file is damaged or cut short, get it again or leave it out");
}

std::vector<int> ColumnReader::Find(const arrow::Schema& schema) const {
  std::vector<Leaf> leaves;
  AddLeaves(schema.fields(), "", {}, leaves);
  const auto leaf = std::ranges::find(leaves, sink_.column(), &Leaf::name);
  if (leaf == leaves.end()) {
    std::vector<std::string_view> names;
    for (const Leaf& other : leaves) names.push_back(other.name);
    Fail("{}: {}", path_.string(), sink_.Lacks("file", names));
  }
  if (!IsText(*leaf->type) && !IsIds(*leaf->type)) {
    Fail("{}: {}. Name another column", path_.string(), sink_.Holds(leaf->type->ToString()));
  }
  return leaf->indices;
}

template <class Lists>
Cell ColumnReader::IdsAt(const Lists& lists, int64_t row) {
  const arrow::Array& values = *lists.values();
  const int width = values.type()->byte_width();
  const int spare_bits = arrow::is_signed_integer(values.type_id()) ? 64 - 8 * width : 0;
  Require(lists.value_length(row) <= kMostRecordBytes, "the list is longer than the limit of {}", kMostRecordBytes);
  ids_.clear();
  for (int64_t i = lists.value_offset(row), end = i + lists.value_length(row); i < end; ++i) {
    if (values.IsNull(i)) Fail("{}", sink_.Holds("a list with a null"));
    int64_t id = 0;
    std::memcpy(&id, values.data()->buffers[1]->data() + (values.offset() + i) * width, width);
    ids_.push_back(id << spare_bits >> spare_bits);
  }
  return {.ids = ids_};
}

Cell ColumnReader::CellAt(const arrow::Array& column, int64_t row) {
  if (column.IsNull(row)) return {};
  switch (column.type_id()) {
    case Type::STRING:
    case Type::BINARY:
      return {static_cast<const arrow::BinaryArray&>(column).GetView(row)};
    case Type::LARGE_STRING:
    case Type::LARGE_BINARY:
      return {static_cast<const arrow::LargeBinaryArray&>(column).GetView(row)};
    case Type::STRING_VIEW:
    case Type::BINARY_VIEW:
      return {static_cast<const arrow::BinaryViewArray&>(column).GetView(row)};
    case Type::LIST:
      return IdsAt(static_cast<const arrow::ListArray&>(column), row);
    case Type::LARGE_LIST:
      return IdsAt(static_cast<const arrow::LargeListArray&>(column), row);
    case Type::FIXED_SIZE_LIST:
      return IdsAt(static_cast<const arrow::FixedSizeListArray&>(column), row);
    default:
      const auto& coded = static_cast<const arrow::DictionaryArray&>(column);
      return CellAt(*coded.dictionary(), coded.GetValueIndex(row));
  }
}

template <class Lists>
void ColumnReader::WriteList(const arrow::Array& column, int64_t row) {
  const auto& lists = static_cast<const Lists&>(column);
  Require(lists.value_length(row) <= kMostRecordBytes, "a list is longer than the limit of {}", kMostRecordBytes);
  json_.Add("[");
  for (int64_t i = 0; i < lists.value_length(row); ++i) Write(*lists.values(), lists.value_offset(row) + i);
  json_.Close(']');
}

// What JSON has no form for is null.
void ColumnReader::Write(const arrow::Array& column, int64_t row) {
  Require(std::ssize(json_.text()) <= kMostRecordBytes, "it is longer than the limit of {} bytes", kMostRecordBytes);
  const Type::type type = column.type_id();
  if (column.IsNull(row)) return json_.Add("null");
  if (IsText(*column.type())) {
    const std::string_view bytes = CellAt(column, row).text;
    return arrow::util::ValidateUTF8(bytes) ? json_.String(bytes) : json_.Bytes(bytes);
  }
  if (type == Type::LIST) return WriteList<arrow::ListArray>(column, row);
  if (type == Type::LARGE_LIST) return WriteList<arrow::LargeListArray>(column, row);
  if (type == Type::FIXED_SIZE_LIST) return WriteList<arrow::FixedSizeListArray>(column, row);
  if (type == Type::EXTENSION) return Write(*static_cast<const arrow::ExtensionArray&>(column).storage(), row);
  if (type == Type::BOOL || arrow::is_integer(type) || arrow::is_floating(type)) {
    const std::string number = Take(column.GetScalar(row))->ToString();
    return json_.Add(number.ends_with("nan") || number.ends_with("inf") ? "null" : number);
  }
  if (type != Type::STRUCT) return json_.Add("null");
  const auto& fields = static_cast<const arrow::StructArray&>(column);
  json_.Add("{");
  for (int i = 0; i < fields.num_fields(); ++i) {
    // A table gives every record all the fields that any has.
    if (fields.field(i)->IsNull(row)) continue;
    json_.Key(fields.type()->field(i)->name());
    Write(*fields.field(i), row);
  }
  json_.Close('}');
}

void ColumnReader::AddWhole(const arrow::RecordBatch& batch) {
  Check(batch.ValidateFull());
  arrow::util::InitializeUTF8();
  const std::shared_ptr<arrow::StructArray> records = Take(batch.ToStructArray());
  for (int64_t row = 0; row < records->length(); ++row) {
    sink_.Parse(++rows_, [&] {
      json_.Clear();
      Write(*records, row);
      return Cell{json_.text()};
    });
  }
}

void ColumnReader::Add(const arrow::RecordBatch& batch) {
  if (sink_.whole()) return AddWhole(batch);
  Check(batch.Validate());
  const std::vector<int> indices = Find(*batch.schema());
  std::shared_ptr<arrow::Array> column = batch.column(indices[0]);
  for (const int index : std::span(indices).subspan(1)) {
    column = Take(static_cast<const arrow::StructArray&>(*column).GetFlattenedField(index));
  }
  // Arrow's readers trust a file's offsets, so they are checked. As bytes, since invalid UTF-8 spoils only its record.
  if (column->type_id() == Type::STRING) column = Take(column->View(arrow::binary()));
  if (column->type_id() == Type::LARGE_STRING) column = Take(column->View(arrow::large_binary()));
  Check(column->ValidateFull());
  for (int64_t row = 0; row < column->length(); ++row) sink_.Parse(++rows_, [&] { return CellAt(*column, row); });
}

}  // namespace weft
