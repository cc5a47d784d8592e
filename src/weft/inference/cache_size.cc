#include "weft/inference/cache_size.h"

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/inference/page_cache.h"

namespace weft {

PageLayout SizeCache(const Config& config, const std::map<Reach, int64_t>& page_bytes, int64_t free_bytes,
                     int64_t step_tokens) {
  PageLayout layout{config.pagedattn_tokens_per_page, config.max_target_length};
  const int64_t requests = config.max_concurrent_decodes;
  const auto in_sight = [&](const Reach& reach) { return PagesInSight(reach, layout.longest, layout.page_size); };

  // Gives each kind that many pages, and returns their bytes. A kind that slides gets no more than it can use at once.
  const auto give = [&](int64_t pages) {
    double bytes = 0;
    for (const auto& [reach, each] : page_bytes) {
      int64_t useful = requests * (in_sight(reach) + 1) + step_tokens / layout.page_size;
      if (!config.IsSet("pagedattn_num_pages")) {  // Recurrent state has large pages, and must leave the others room.
        useful = std::min(useful, std::max(free_bytes / 2 / std::ssize(page_bytes) / each, in_sight(reach)));
      }
      layout.pages[reach] = in_sight(reach) < layout.columns() ? std::min(pages, useful) : pages;
      bytes += static_cast<double>(each) * static_cast<double>(layout.pages[reach]);
    }
    return static_cast<int64_t>(std::min(bytes, 0x1p62));
  };
  int64_t pages = config.pagedattn_num_pages;
  if (!config.IsSet("pagedattn_num_pages")) {
    pages = std::min<int64_t>(requests * layout.columns(), 1 << 24);
    while (pages > 1 && give(pages) > free_bytes / 2) pages -= 1 + pages / 64;
  }
  const int64_t bytes = give(pages);
  Require(bytes <= free_bytes, "the KV cache needs {} of memory, and {} is free. Lower pagedattn_num_pages",
          DescribeBytes(bytes), DescribeBytes(free_bytes));

  for (const auto& [reach, count] : layout.pages) {
    if (count >= in_sight(reach)) continue;
    layout.longest = count * layout.page_size;
    Log("note: the KV cache holds {} tokens, so no request can be longer. See pagedattn_num_pages and quantize_kvcache",
        layout.longest);
  }
  return layout;
}

}  // namespace weft
