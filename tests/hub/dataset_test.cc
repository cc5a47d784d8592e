#include "weft/hub/dataset.h"

#include <nlohmann/json.hpp>

#include "hub/hub_test.h"
#include "weft/hub/card.h"

namespace weft {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

constexpr const char* kCorpus = "owner/model";
const Names kShards{"data/train-00000-of-00004.parquet", "data/train-00001-of-00004.parquet",
                    "data/train-00002-of-00004.parquet", "data/train-00003-of-00004.parquet"};

// In these tests a file holds its own name.
Names Found(const DatasetName& name) {
  Names names;
  for (const Path& file : FindDataset(name).files) names.push_back(Contents(file));
  return names;
}

std::string Fault(const DatasetName& name) {
  return ErrorOf([&] { FindDataset(name); });
}

class Dataset : public HubTest {
 protected:
  Dataset() { Publish(hub_, kFirst, kShards); }

  static void Publish(MockHub& hub, const std::string& commit, const Names& files) {
    hub.commits[commit].clear();
    for (const std::string& file : files) hub.commits[commit][file] = file;
  }

  Listing ListHastily() {
    HubSettings settings = HubSettings::FromEnvironment();
    settings.first_pause = {};
    return Repository(ParseDatasetName(kCorpus), settings).List();
  }
};

TEST_F(Dataset, HasTheFilesThatTheDatasetsLibraryReads) {
  char letter = '0';
  for (const Json& record : Json::parse(Contents(Fixture("datasets.json")))) {
    const TempFolder folder;
    const std::string commit = hub_.refs["main"] = std::string(40, letter++);
    for (const auto& [file, text] : record["contents"].items()) folder.Write(file, hub_.commits[commit][file] = text);
    for (const Json& answer : record["answers"]) {
      const Json& asked = answer["asked"];
      for (const bool on_hub : {false, true}) {
        SCOPED_TRACE(answer.dump() + (on_hub ? " on the hub" : " in a folder"));
        DatasetName name{on_hub ? kCorpus : folder.path().string(), asked.value("name", ""),
                         asked.value("data_dir", "")};
        name.split = asked.value("split", "");
        if (asked.contains("data_files")) name.files.push_back(asked["data_files"]);
        if (asked.contains("format"))
          name.data_dir = (on_hub ? "hf://datasets/" : "") + std::exchange(name.path, asked["format"]);
        if (answer["files"].empty()) {
          EXPECT_THAT(Fault(name), HasSubstr("cannot use hf_path="));
        } else {
          EXPECT_EQ(Found(name), answer["files"].get<Names>());
          EXPECT_EQ(FindDataset(name).format, answer["format"].get<std::string>());
        }
      }
    }
  }
}

TEST_F(Dataset, GoesIntoTheSharedCacheAndThenNeedsNoHub) {
  const std::vector<Path> files = FindDataset({kCorpus}).files;
  EXPECT_EQ(files[0], home_ / "hub/datasets--owner--model/snapshots" / kFirst / kShards[0]);
  EXPECT_EQ(Contents(home_ / "hub/datasets--owner--model/refs/main"), kFirst);
  hub_.requests.clear();
  EXPECT_EQ(Found({kCorpus}), kShards);
  EXPECT_EQ(Found({"hf://datasets/owner/model@" + kFirst}), kShards);
  EXPECT_EQ(hub_.requests.size(), 1);
  hub_.Stop();
  EXPECT_EQ(Found({kCorpus}), kShards);
  Set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(Found({kCorpus}), kShards);
  EXPECT_THAT(Fault({"owner/other"}), HasSubstr("HF_HUB_OFFLINE is set"));
  RemoveAll(files[2]);
  EXPECT_THAT(Fault({kCorpus}), HasSubstr("the cache lacks " + kShards[2]));
}

TEST_F(Dataset, FollowsItsBranchOrStaysAtARevision) {
  Publish(hub_, kSecond, {"a b/c#.txt"});
  EXPECT_EQ(Found({kCorpus}), kShards);
  EXPECT_THAT(Found({"owner/model@refs/pr/1"}), ElementsAre("a b/c#.txt"));
  hub_.refs["main"] = kSecond;
  EXPECT_THAT(Found({kCorpus}), ElementsAre("a b/c#.txt"));
  EXPECT_THAT(Fault({"owner/model@v9"}), HasSubstr("no branch, tag or commit 'v9'"));
  EXPECT_THAT(Fault({"owner/other"}), HasSubstr("no such repository"));
  EXPECT_THAT(Fault({"./no/such/folder"}), HasSubstr("neither a folder nor a data set"));
}

TEST_F(Dataset, IsListedWholeThroughFailuresOrNotAtAll) {
  hub_.failures = {0, 0, 500, 500, 500, 500, 500};
  EXPECT_THAT(ErrorOf([&] { ListHastily(); }), HasSubstr("HTTP 500"));
  hub_.failures = {503, 0, 429, 0, 502, 429};
  hub_.cuts = {1000, 20};
  EXPECT_EQ(ListHastily().size(), kShards.size());
  EXPECT_THAT(hub_.failures, IsEmpty());
}

TEST_F(Dataset, WaitsAsLongAsTheHubAsks) {
  hub_.failures = {429};
  hub_.retry_after = 1;
  const auto start = std::chrono::steady_clock::now();
  ListHastily();
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::seconds(1));
}

TEST_F(Dataset, ShowsTheTokenOnlyToTheHub) {
  MockHub other;
  Publish(other, kFirst, kShards);
  hub_.gate = "hf_secret";
  hub_.next_pages = hub_.store = other.url();
  EXPECT_THAT(Fault({.path = kCorpus, .token = "hf_wrong"}),
              AllOf(HasSubstr("/datasets/owner/model"), Not(HasSubstr("hf_wrong"))));
  EXPECT_EQ(Found({.path = kCorpus, .token = "hf_secret\n"}), kShards);
  const std::string url = fmt::format("{}/owner/model/resolve/{}/{}", other.url(), kFirst, kShards[1]);
  EXPECT_THAT(Found({.path = "parquet", .files = {url}, .token = "hf_secret"}), ElementsAre(kShards[1]));
  EXPECT_THAT(other.requests, testing::Contains(Field(&MockHub::Request::path, HasSubstr("cursor="))));
  EXPECT_THAT(other.requests, Each(Field(&MockHub::Request::authorization, "")));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(home_.path())) {
    if (entry.is_regular_file()) {
      EXPECT_THAT(Contents(entry), Not(HasSubstr("hf_secret")));
    }
  }
}

TEST_F(Dataset, MayBeAFormatWithFilesFromAnywhere) {
  MockHub web;
  Publish(web, kFirst, {"w.json"});
  const TempFolder folder;
  const std::string url = fmt::format("{}/owner/model/resolve/{}/", web.url(), kFirst);
  const DatasetName name{.path = "json",
                         .files = {folder.Write("l.json", "l.json").parent_path() / "*",
                                   "hf://datasets/owner/model/data/*1-of*", url + "w.json"}};
  EXPECT_THAT(Found(name), ElementsAre("l.json", kShards[1], "w.json"));
  EXPECT_THAT(Fault({.path = "json", .files = {url + "x.json"}}), HasSubstr("HTTP 404 for x.json"));
  web.Stop();
  EXPECT_THAT(Found(name), ElementsAre("l.json", kShards[1], "w.json"));
  EXPECT_THAT(Fault({"json"}), HasSubstr("hf_train_files"));
}

TEST_F(Dataset, SaysWhatItHasWhenAskedForWhatItLacks) {
  const TempFolder folder;
  const std::string path = folder.path();
  folder.Write("train_train.csv", "once");
  folder.Write("test.csv", "");
  EXPECT_THAT(Found({path}), ElementsAre("once"));
  EXPECT_THAT(Fault({.path = path, .split = "validation"}), HasSubstr("only test, train"));
  folder.Write("README.md",
               "\xef\xbb\xbf---\r\nconfigs:\r\n- config_name: a\r\n- {config_name: b, sep: ';'}\r\n---\r\n");
  EXPECT_THAT(Fault({path}), HasSubstr("Set hf_name to one of a, b"));
  EXPECT_THAT(Fault({path, "b"}), HasSubstr("its card sets `sep`"));
  folder.Write(folder.path().filename().string() + ".py", "");
  EXPECT_THAT(Fault({path, "a"}), HasSubstr("runs no script"));
  folder.Write("README.md", "---\nlicense: mit\nconfigs: [\n---\n");
  EXPECT_THAT(Fault({path}), AllOf(HasSubstr("README.md"), HasSubstr("not valid YAML")));
}

TEST_F(Dataset, RefusesAListingThatIsNotAHubs) {
  Publish(hub_, kFirst, {"../../outside.txt"});
  EXPECT_THAT(Fault({kCorpus}), HasSubstr("not inside the repository"));
  Listing listing;
  for (const char* page : {"<html>", "{}", R"([{"type": "file", "path": 1}])"}) {
    EXPECT_THAT(ErrorOf([&] { AddPage(page, listing); }), HasSubstr("not what a hub gives"));
  }
  EXPECT_EQ(NextPageIn(R"(<https://a/1>; rel="prev", <https://a/3?x=1,2>; rel="next")"), "https://a/3?x=1,2");
}

TEST_F(Dataset, IsRefusedBeforeAnyDownloadIfItCannotFit) {
  Listing listing;
  for (int i = 0; i < 1000; ++i) listing[fmt::format("{}.parquet", i)] = {int64_t{1} << 42, kFirst};
  home_.Write("hub/datasets--owner--model/trees/" + kFirst + ".json", ToCachedJson(listing));
  EXPECT_THAT(Fault({kCorpus}), HasSubstr("take fewer files"));
  EXPECT_EQ(hub_.requests.size(), 1);
}

}  // namespace
}  // namespace weft
