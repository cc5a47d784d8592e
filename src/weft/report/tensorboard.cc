// An event file is a TFRecord file of the Event messages in TensorFlow's event.proto.

#include "weft/report/tensorboard.h"

#include <crc32c/crc32c.h>

#include <chrono>
#include <cstdlib>

#include "weft/base/wire.h"
#include "weft/base/wire_writer.h"

namespace weft {
namespace {

constexpr std::string_view kEventsPrefix = "events.out.tfevents.";
constexpr std::string_view kEventsSuffix = ".weft";

// Numbers of fields.
constexpr int kWallTime = 1, kEventStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7;  // Event
constexpr int kSummaryValue = 1;                                                               // Summary
constexpr int kTag = 1, kSimpleValue = 2, kTensor = 8, kMetadata = 9;                          // Summary.Value

double UnixSeconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string WithChecksum(std::string_view bytes) {
  return std::string(bytes) + wire::Fixed(std::rotr(crc32c::Crc32c(bytes), 15) + 0xa282ead8U);
}

std::string Framed(std::string_view event) {
  return WithChecksum(wire::Fixed(uint64_t{event.size()})) + WithChecksum(event);
}

std::string EventAt(int64_t step, int field, std::string_view content) {
  return Framed(wire::Double(kWallTime, UnixSeconds()) + wire::Number(kEventStep, step) + wire::Bytes(field, content));
}

std::string TextValue(const std::string& name, const std::string& text) {
  const std::string one_string = wire::Number(/*dtype*/ 1, /*DT_STRING*/ 7) +
                                 wire::Bytes(/*tensor_shape*/ 2, wire::Bytes(/*dim*/ 2, wire::Number(/*size*/ 1, 1))) +
                                 wire::Bytes(/*string_val*/ 8, "    " + text);  // As code, or it would be Markdown.
  return wire::Bytes(kTag, name + "/text_summary") + wire::Bytes(kTensor, one_string) +
         wire::Bytes(kMetadata, wire::Bytes(/*plugin_data*/ 1, wire::Bytes(/*plugin_name*/ 1, "text")));
}

Wire::Field FirstField(std::string_view message, uint64_t tag) {
  for (Wire fields(message, "an event is damaged"); !fields.empty();) {
    if (const Wire::Field field = fields.TakeField(); field.tag == tag) return field;
  }
  return {tag};
}

// Cuts the file before the first event that will be made again, or that a kill left unfinished. One that then has no
// summary is removed.
void CutEvents(const Path& path, int64_t first_step, bool evaluates_first) {
  constexpr size_t kHeader = 12, kFooter = 4;
  const std::string bytes = ReadFile(path, int64_t{1} << 34);
  std::string_view rest = bytes;
  bool has_summary = false;
  while (rest.size() > kHeader) {
    const std::string_view event = rest.substr(kHeader, LittleEndian(rest.substr(0, 8)));
    if (!rest.starts_with(Framed(event))) break;
    if (const std::string_view summary = FirstField(event, kSummary).bytes; !summary.empty()) {
      const bool of_evaluation = FirstField(FirstField(summary, kSummaryValue).bytes, kTag).bytes.starts_with("eval/");
      const auto step = static_cast<int64_t>(FirstField(event, kEventStep).number);
      if (step >= first_step - (evaluates_first && of_evaluation ? 1 : 0)) break;
      has_summary = true;
    }
    rest.remove_prefix(kHeader + event.size() + kFooter);
  }
  if (!has_summary) return RemoveAll(path);
  if (!rest.empty()) WriteFile(path, std::string_view(bytes).substr(0, bytes.size() - rest.size()));
}

}  // namespace

EventWriter::EventWriter(const Path& folder, int64_t first_step, bool evaluates_first) {
  MakeFolder(folder);
  // TensorBoard reads files in the order of their names, so the new one must come last even if the clock says
  // otherwise.
  auto stamp = static_cast<int64_t>(UnixSeconds());
  for (const FileInfo& file : ListFolder(folder)) {
    const std::string name = file.path.filename();
    if (!file.is_file() || !name.starts_with(kEventsPrefix) || !name.ends_with(kEventsSuffix)) continue;
    stamp = std::max<int64_t>(stamp, std::strtoll(name.substr(kEventsPrefix.size(), 10).c_str(), nullptr, 10) + 1);
    CutEvents(file.path, first_step, evaluates_first);
  }
  file_.Open(folder / fmt::format("{}{:010}{}", kEventsPrefix, stamp, kEventsSuffix));
  // The second tells a TensorBoard that is running to forget the steps that were cut.
  file_.Append(EventAt(0, kFileVersion, "brain.Event:2") +
               EventAt(first_step, kSessionLog, wire::Number(/*status*/ 1, /*START*/ 1)));
}

void EventWriter::Write(int64_t step, const Metrics& metrics) {
  std::string values;
  for (const auto& [tag, value] : metrics) {
    values += wire::Bytes(kSummaryValue, wire::Bytes(kTag, tag) + wire::Float(kSimpleValue, static_cast<float>(value)));
  }
  file_.Append(EventAt(step, kSummary, values));
}

void EventWriter::WriteTexts(int64_t step, const std::map<std::string, std::string>& texts) {
  std::string values;
  for (const auto& [name, text] : texts) values += wire::Bytes(kSummaryValue, TextValue(name, text));
  file_.Append(EventAt(step, kSummary, values));
}

}  // namespace weft
