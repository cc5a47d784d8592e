#pragma once

#include <string_view>
#include <vector>

#include "weft/base/json_writer.h"
#include "weft/base/record_sink.h"

namespace weft {

// Takes the sink's column from records that are tf.train.Example protocol buffers.
class ExampleParser {
 public:
  explicit ExampleParser(RecordSink& sink) : sink_(sink) {}

  void Add(int64_t number, std::string_view record) {
    sink_.Parse(number, [&] { return sink_.whole() ? Whole(record) : Parse(record); });
  }

 private:
  Cell Parse(std::string_view record);
  Cell CellOf(std::string_view feature);
  Cell Whole(std::string_view record);
  void ReadIds(std::string_view feature);

  RecordSink& sink_;
  std::vector<std::string_view> names_;
  std::vector<int64_t> ids_;
  JsonWriter json_;
};

}  // namespace weft
