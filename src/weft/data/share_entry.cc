#include "weft/data/share_entry.h"

#include <chrono>
#include <thread>
#include <utility>

#include "weft/base/log.h"
#include "weft/cluster/agree.h"

namespace weft {
namespace {

constexpr int64_t kMessageBytes = 8 << 20;

// Only the first process has `from`.
void Send(const BlockFile* from, BlockFile* to) {
  for (int64_t sent = 0;;) {
    std::string bytes(from != nullptr ? std::min(kMessageBytes, from->bytes() - sent) : 0, '\0');
    if (from != nullptr) from->Read(sent, std::span(bytes));
    bytes = cluster::Broadcast(bytes);
    if (bytes.empty()) return;
    if (to != nullptr) to->AppendBytes(std::as_bytes(std::span(bytes)));
    sent += std::ssize(bytes);
  }
}

}  // namespace

std::shared_ptr<CacheEntry> ShareEntry(const Path& cache, std::shared_ptr<CacheEntry> entry) {
  const bool first = cluster::IsFirst();
  const Path folder = cache / cluster::Broadcast(first ? entry->folder().filename().string() : "");
  const std::string notes = cluster::Broadcast(first ? entry->note_bytes : "");
  for (;;) {
    // Of the processes that see one disk, one takes the entry. The others find it on the next turn.
    if (entry == nullptr) entry = CacheEntry::Open(folder);
    // An entry keeps its name when the images that its records name change.
    if (entry != nullptr && entry->note_bytes != notes) std::exchange(entry, nullptr)->Discard();
    if (entry == nullptr) entry = CacheEntry::Take(folder);
    const bool receives = entry != nullptr && !entry->finished();
    if (cluster::Any(receives)) {
      Log("Copying {} to the processes that do not see it", folder.string());
      if (receives) entry->Clear();
      Send(first ? &entry->values() : nullptr, receives ? &entry->values() : nullptr);
      Send(first ? &entry->ends() : nullptr, receives ? &entry->ends() : nullptr);
      if (receives) {
        entry->note_bytes = notes;
        entry->Finish();
      }
    }
    if (!cluster::Any(entry == nullptr)) return entry;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // Another job may be the one that has it.
  }
}

}  // namespace weft
