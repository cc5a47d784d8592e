// What files.h promises holds on a disk and in a real S3 server alike.

#include "support/s3.h"

namespace weft {
namespace {

using testing::HasSubstr;

std::vector<std::string> Names(const Path& folder) {
  std::vector<std::string> names;
  for (const FileInfo& entry : ListFolder(folder)) {
    EXPECT_EQ(entry.path, folder / entry.path.filename());
    names.push_back(entry.path.filename().string() + (entry.is_folder() ? "/" : ""));
  }
  return names;
}

void ExpectFileSystem(const Path& root) {
  EXPECT_FALSE(Inspect(root / "a").exists());
  EXPECT_THAT(Names(root / "a"), testing::IsEmpty());
  EXPECT_THAT(ErrorOf([&] { ReadFile(root / "a", 9); }), HasSubstr("cannot read " + (root / "a").string()));

  MakeFolder(root / "a/sub");
  WriteFile(root / "a/é 1+%20.txt", "first");
  WriteFile(root / "a/é 1+%20.txt", "second");
  WriteFile(root / "a/sub/empty", "");
  WriteFile(root / "ab", "beside");
  EXPECT_THAT(Names(root / "a"), testing::ElementsAre("sub/", "é 1+%20.txt"));
  EXPECT_EQ(ReadFile(root / "a/./é 1+%20.txt", 9), "second");
  EXPECT_EQ(ReadFile(root / "a/sub/empty", 9), "");
  EXPECT_TRUE(Inspect(root / "a/").is_folder());
  EXPECT_EQ(Inspect(root / "ab").size, 6);
  EXPECT_GT(Inspect(root / "ab").modified, 0);

  for (const char* line : {"one\n", "two\n"}) {
    File file(root / "a/log", File::Mode::kAppend);
    file.Write(line);
    file.Sync();
  }
  EXPECT_EQ(ReadFile(root / "a/log", 99), "one\ntwo\n");

  std::string large(25'000'000, '\0');  // Several parts of an upload.
  for (size_t i = 0; i < large.size(); i += 1001) large[i] = static_cast<char>(i);
  WriteFile(root / "a/large", large);
  CopyFile(root / "a/large", root / "a/copy");
  EXPECT_TRUE(ReadFile(root / "a/copy", 1 << 30) == large);
  std::array<std::byte, 8> tail{};
  const File copy(root / "a/copy", File::Mode::kRead);
  EXPECT_EQ(copy.ReadAt(copy.size() - 3, tail), 3);
  EXPECT_EQ(copy.ReadAt(copy.size() + 3, tail), 0);

  RemoveAll(root / "a");
  RemoveAll(root / "a");
  EXPECT_THAT(Names(root), testing::ElementsAre("ab"));
}

TEST(FileSystems, OnADisk) { ExpectFileSystem(TempFolder().path()); }

TEST(FileSystems, InS3) {
  SKIP_WITHOUT_S3();
  S3Server server;
  ExpectFileSystem(S3Server::Url("root"));

  // An object that is not synced never appears, whether it is one part or several.
  for (const size_t size : {10, 12'000'000})
    File(S3Server::Url("root/ab"), File::Mode::kCreate).Write(std::string(size, 'x'));
  EXPECT_EQ(ReadFile(S3Server::Url("root/ab"), 99), "beside");

  // A store that does not answer is not a store without the object.
  File log(S3Server::Url("log"), File::Mode::kAppend);
  log.Write("kept\n");
  server.Stop();
  EXPECT_THAT(ErrorOf([] { Inspect(S3Server::Url("root/ab")); }), HasSubstr("cannot read s3://bucket/root/ab"));
  EXPECT_THAT(ErrorOf([] { ListFolder(S3Server::Url("root")); }), HasSubstr("cannot list s3://bucket/root"));
  EXPECT_THAT(ErrorOf([&] { log.Sync(); }), HasSubstr("cannot write s3://bucket/log"));
  server.Start();
  log.Sync();
  EXPECT_EQ(ReadFile(S3Server::Url("log"), 99), "kept\n");
  EXPECT_THAT(ErrorOf([] { Inspect("s3://"); }), HasSubstr("names no bucket"));
}

// By hand, with STORAGE_EMULATOR_HOST set to Google's storage-testbench and a bucket made in it.
TEST(FileSystems, DISABLED_InGcs) {
  ASSERT_NE(std::getenv("STORAGE_EMULATOR_HOST"), nullptr);
  ExpectFileSystem("gs://bucket/root");
}

}  // namespace
}  // namespace weft
