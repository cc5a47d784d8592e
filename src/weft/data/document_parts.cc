#include "weft/data/document_parts.h"

#include <utility>

namespace weft {
namespace {

// Bytes are padded with zeros to whole values.
template <class Items>
void AppendPart(CacheEntry& documents, const Items& items) {
  documents.values().AppendBytes(std::as_bytes(std::span(items)));
  while (documents.values().bytes() % sizeof(int32_t) != 0) documents.values().Append('\0');
  documents.ends().Append(documents.values().size<int32_t>());
}

template <class Items>
Items ReadPart(const CacheEntry& documents, int64_t number, DocumentPart part) {
  const int64_t parts = documents.notes<DocumentNotes>().parts();
  if (static_cast<int64_t>(part) >= parts) return {};
  const int64_t record = number * parts + static_cast<int64_t>(part);
  const int64_t first = record == 0 ? 0 : documents.ends().At<int64_t>(record - 1);
  Items items;
  items.resize((documents.ends().At<int64_t>(record) - first) * sizeof(int32_t) / sizeof(items[0]));
  if (items.empty()) return items;
  documents.values().ReadBytes(first * int64_t{sizeof(int32_t)}, std::as_writable_bytes(std::span(items)));
  return items;
}

}  // namespace

int64_t CountDocuments(const CacheEntry& documents) {
  return documents.ends().size<int64_t>() / documents.notes<DocumentNotes>().parts();
}

void ForEachDocument(const CacheEntry& documents, const std::function<void(int64_t, int64_t)>& visit) {
  const int64_t parts = documents.notes<DocumentNotes>().parts();
  int64_t first = 0, record = 0;
  ForEach<int64_t>(documents.ends(), [&](int64_t end) {
    if (record++ % parts == 0) visit(first, end);
    first = end;
  });
}

void AppendAttachments(CacheEntry& documents, const Attachments& attachments) {
  AppendPart(documents, attachments.items);
  AppendPart(documents, attachments.marks);
  AppendPart(documents, attachments.bytes);
  AppendPart(documents, attachments.sources);
}

std::vector<int32_t> ReadIds(const CacheEntry& documents, int64_t number) {
  return ReadPart<std::vector<int32_t>>(documents, number, DocumentPart::kIds);
}

std::vector<AttachedFile> ReadItems(const CacheEntry& documents, int64_t number) {
  return ReadPart<std::vector<AttachedFile>>(documents, number, DocumentPart::kItems);
}

Attachments ReadAttachments(const CacheEntry& documents, int64_t number) {
  return {ReadItems(documents, number), ReadPart<std::vector<float>>(documents, number, DocumentPart::kMarks),
          ReadPart<std::string>(documents, number, DocumentPart::kBytes)};
}

Path ChangedSource(const CacheEntry& documents) {
  if (documents.notes<DocumentNotes>().with_sources == 0) return {};
  for (int64_t number = 0, count = CountDocuments(documents); number < count; ++number) {
    const auto sources = ReadPart<std::string>(documents, number, DocumentPart::kSources);
    size_t at = 0;
    const auto next = [&] {
      const std::string_view text = &sources[at];
      at += text.size() + 1;
      return text;
    };
    while (at < sources.size() && sources[at] != '\0') {
      const FileInfo file = Inspect(next());
      if (!file.is_file() || Stamp(file) != next()) return file.path;
    }
  }
  return {};
}

}  // namespace weft
