#pragma once

#include <list>
#include <memory>

#include "weft/inference/prompt_media.h"
#include "weft/nn/paging.h"

namespace weft {

// A sequence's pages of each kind, in order, with -1 for those that it sees no more.
using PageTables = std::map<Reach, std::vector<int32_t>>;

// The most pages of a kind that one token of such a sequence needs at once.
int64_t PagesInSight(const Reach& reach, int64_t length, int64_t page_size);

// Keeps track of which pages hold what. A full page is known by all tokens up to its end, which are compared and not
// hashed, and by the media that they stand for. It is shared by the sequences that start so, and outlives them until
// its room is needed.
class PageCache {
  struct Prefix;

 public:
  // What one sequence holds.
  struct Lease {
    PageTables pages;
    std::shared_ptr<Prefix> prefix;  // Of its first `published` pages.
    int64_t published = 0;
    const PromptMedia* media = nullptr;
  };

  struct Counts {
    int64_t used = 0, cached = 0, free = 0;
  };

  PageCache(const PageLayout& layout, bool shares);

  // Gives an empty lease the longest start of `tokens` that the cache has, and returns its length. Each `owner`,
  // such as an adapter, has starts of its own. The media must outlive the lease.
  int64_t Open(Lease& lease, std::span<const int32_t> tokens, std::vector<int32_t> owner, const PromptMedia* media);

  // Whether the lease could grow to that length, if it let go of pages on the way.
  bool HasRoom(const Lease& lease, int64_t length) const;

  // Adds pages for as much of that length as there is room for, and returns how much that is.
  int64_t Grow(Lease& lease, int64_t length);

  // Offers others the lease's pages that `tokens` fill.
  void Publish(Lease& lease, std::span<const int32_t> tokens);

  // Lets go of the pages that no token from `position` on sees, or of all. A lease that was shorter skips them.
  void Trim(Lease& lease, int64_t position);
  void Close(Lease& lease);

  Counts counts() const;

 private:
  struct Page {
    int64_t users = 0;
    std::shared_ptr<Prefix> prefix;
    std::list<int32_t>::iterator place;  // Among the cached.
  };

  struct Pool {
    int64_t room() const { return size - std::ssize(pages) + std::ssize(free) + std::ssize(cached); }

    int64_t size = 0;
    std::vector<Page> pages;  // Those ever used. The others have cost no memory yet.
    std::vector<int32_t> free;
    std::list<int32_t> cached;  // The longest unused first.
  };

  std::vector<int32_t> KeyOf(const Lease& lease, std::span<const int32_t> tokens, int64_t column) const;
  int32_t Take(const Reach& reach);
  void Release(const Reach& reach, int32_t& page);
  int64_t PagesFor(int64_t length) const { return (length + page_size_ - 1) / page_size_; }

  int64_t page_size_;
  bool shares_;
  std::shared_ptr<Prefix> root_;
  std::map<Reach, Pool> pools_;
};

}  // namespace weft
