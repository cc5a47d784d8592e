#include "fuzz/fuzz.h"
#include "weft/hub/card.h"
#include "weft/hub/listing.h"
#include "weft/hub/names.h"

namespace weft {

// A card, a page of a listing, and a Link header.
std::vector<std::string> Seeds() {
  return {
      "---\nconfigs:\n- config_name: a\n  default: true\n  data_dir: d\n  data_files:\n  - {split: train, path: [a/*, "
      "b]}\n"
      "- {config_name: b, data_files: c}\n---\n",
      R"([{"type": "file", "path": "a/b", "oid": "1", "size": 2, "lfs": {"oid": "3"}, "xetHash": "4"}])",
      R"(<https://a/1>; rel="prev", <https://a/3>; rel="next")"};
}

void Fuzz(std::string_view input) {
  if (input.starts_with('[')) {
    Listing listing;
    AddPage(input, listing);
    for (const auto& [name, file] : listing) Check(StaysInside(name), "a file is inside its repository");
    Check(FromCachedJson(ToCachedJson(listing)).value_or(Listing()).size() == listing.size(), "the cache keeps all");
  }
  NextPageIn(input);
  ParseConfigs(FrontMatter(input));
}

}  // namespace weft
