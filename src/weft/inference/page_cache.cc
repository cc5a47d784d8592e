#include "weft/inference/page_cache.h"

#include <ranges>

namespace weft {

int64_t PagesInSight(const Reach& reach, int64_t length, int64_t page_size) {
  return std::min((length + page_size - 1) / page_size, (reach.Span(length) + 2 * page_size - 2) / page_size);
}

// A node in the tree of known starts. Its pages, its children and the leases that end at it keep it alive.
struct PageCache::Prefix : std::enable_shared_from_this<Prefix> {
  using Children = std::map<std::vector<int32_t>, Prefix*>;

  // A loop, as a long chain of destructors would overflow the stack.
  ~Prefix() {
    for (std::shared_ptr<Prefix> above = Detach(); above.use_count() == 1;) above = above->Detach();
  }

  std::shared_ptr<Prefix> Detach() {
    if (parent != nullptr) parent->children.erase(place);
    return std::move(parent);
  }

  std::shared_ptr<Prefix> Child(std::vector<int32_t> key) {
    const auto [entry, added] = children.try_emplace(std::move(key));
    if (!added) return entry->second->shared_from_this();
    auto child = std::make_shared<Prefix>();
    child->parent = shared_from_this();
    child->place = entry;
    entry->second = child.get();
    return child;
  }

  std::shared_ptr<Prefix> parent;
  Children::iterator place;
  Children children;
  std::map<Reach, int32_t> pages;
};

PageCache::PageCache(const PageLayout& layout, bool shares)
    : page_size_(layout.page_size), shares_(shares), root_(std::make_shared<Prefix>()) {
  for (const auto& [reach, size] : layout.pages) pools_[reach].size = size;
}

std::vector<int32_t> PageCache::KeyOf(const Lease& lease, std::span<const int32_t> tokens, int64_t column) const {
  const std::span own = tokens.subspan(column * page_size_, page_size_);
  std::vector<int32_t> key(own.begin(), own.end());
  if (lease.media != nullptr) lease.media->AppendKey(column * page_size_, (column + 1) * page_size_, key);
  return key;
}

int64_t PageCache::Open(Lease& lease, std::span<const int32_t> tokens, std::vector<int32_t> owner,
                        const PromptMedia* media) {
  lease.media = media;
  const std::shared_ptr<Prefix> root = root_->Child(std::move(owner));
  // A start is of use if each kind has all the pages that the next token sees.
  std::vector<Prefix*> path{root.get()};
  std::map<Reach, int64_t> unbroken_from;
  for (int64_t count = 1; count <= std::ssize(tokens) / page_size_; ++count) {
    const auto child = path.back()->children.find(KeyOf(lease, tokens, count - 1));
    if (child == path.back()->children.end()) break;
    path.push_back(child->second);
    bool usable = true;
    for (const Reach& reach : pools_ | std::views::keys) {
      if (!path.back()->pages.contains(reach)) unbroken_from[reach] = count;
      usable = usable && unbroken_from[reach] <= reach.First(count * page_size_) / page_size_;
    }
    if (usable) lease.published = count;
  }

  lease.prefix = path[lease.published]->shared_from_this();
  const int64_t length = lease.published * page_size_;
  for (auto& [reach, pool] : pools_) {
    std::vector<int32_t>& table = lease.pages[reach];
    table.assign(reach.First(length) / page_size_, -1);
    while (std::ssize(table) < lease.published) {
      const int32_t number = path[table.size() + 1]->pages.at(reach);
      table.push_back(number);
      if (Page& page = pool.pages[number]; page.users++ == 0) pool.cached.erase(page.place);
    }
  }
  return length;
}

bool PageCache::HasRoom(const Lease& lease, int64_t length) const {
  return std::ranges::all_of(pools_, [&](const auto& entry) {
    const auto& [reach, pool] = entry;
    const int64_t lacking = PagesFor(length) - std::ssize(lease.pages.at(reach));
    return pool.room() >= std::min(lacking, PagesInSight(reach, length, page_size_));
  });
}

int64_t PageCache::Grow(Lease& lease, int64_t length) {
  for (const auto& [reach, table] : lease.pages) {
    length = std::min(length, (std::ssize(table) + pools_[reach].room()) * page_size_);
  }
  for (auto& [reach, table] : lease.pages) {
    while (std::ssize(table) < PagesFor(length)) table.push_back(Take(reach));
  }
  return length;
}

void PageCache::Publish(Lease& lease, std::span<const int32_t> tokens) {
  for (; shares_ && lease.published < std::ssize(tokens) / page_size_; ++lease.published) {
    lease.prefix = lease.prefix->Child(KeyOf(lease, tokens, lease.published));
    for (const auto& [reach, table] : lease.pages) {
      const int32_t page = table[lease.published];
      if (page >= 0 && lease.prefix->pages.emplace(reach, page).second) pools_[reach].pages[page].prefix = lease.prefix;
    }
  }
}

void PageCache::Trim(Lease& lease, int64_t position) {
  for (auto& [reach, table] : lease.pages) {
    const int64_t first = reach.First(position) / page_size_;
    for (int64_t i = std::min(first, std::ssize(table)) - 1; i >= 0 && table[i] >= 0; --i) Release(reach, table[i]);
    if (std::ssize(table) < first) table.resize(first, -1);
  }
}

// The last page goes first, so that it is also the first to be taken: it is of no use without the others.
void PageCache::Close(Lease& lease) {
  for (auto& [reach, table] : lease.pages) {
    for (int64_t i = std::ssize(table) - 1; i >= 0 && table[i] >= 0; --i) Release(reach, table[i]);
  }
  lease = {};
}

PageCache::Counts PageCache::counts() const {
  Counts counts;
  for (const Pool& pool : pools_ | std::views::values) {
    counts.used += pool.size - pool.room();
    counts.cached += std::ssize(pool.cached);
    counts.free += pool.room() - std::ssize(pool.cached);
  }
  return counts;
}

int32_t PageCache::Take(const Reach& reach) {
  Pool& pool = pools_[reach];
  auto number = static_cast<int32_t>(pool.pages.size());
  if (!pool.free.empty()) {
    number = pool.free.back();
    pool.free.pop_back();
  } else if (number < pool.size) {
    pool.pages.emplace_back();
  } else {
    number = pool.cached.front();
    pool.cached.pop_front();
    std::exchange(pool.pages[number].prefix, nullptr)->pages.erase(reach);
  }
  pool.pages[number].users = 1;
  return number;
}

void PageCache::Release(const Reach& reach, int32_t& page) {
  Pool& pool = pools_[reach];
  const int32_t number = std::exchange(page, -1);
  Page& released = pool.pages[number];
  if (--released.users > 0) return;
  if (released.prefix != nullptr) {
    released.place = pool.cached.insert(pool.cached.end(), number);
  } else {
    pool.free.push_back(number);
  }
}

}  // namespace weft
