// s3:// and gs:// as a FileSystem.

#include <arrow/filesystem/filesystem.h>
#include <arrow/io/file.h>

#include <chrono>
#include <map>
#include <ranges>

#include "weft/arrow/clients.h"
#include "weft/arrow/input.h"
#include "weft/base/error.h"
#include "weft/base/file_system.h"

namespace weft {
namespace {

// An object, or a prefix of some.
class Place {
 public:
  explicit Place(const Path& url) : url_(url) {
    constexpr size_t kScheme = std::string_view("s3://").size();
    key_ = Path(url.native().substr(kScheme)).lexically_normal();
    while (key_.ends_with('/')) key_.pop_back();
    scheme_ = url.native().substr(0, kScheme);
    const std::string bucket = key_.substr(0, key_.find('/'));
    Require(!bucket.empty(), "{} names no bucket. Write {}BUCKET/NAME", url.string(), scheme_);
    client_ = Take("reach", ClientFor(scheme_, bucket));
  }

  void Check(std::string_view action, const arrow::Status& status) const {
    if (status.ok()) return;
    Fail("cannot {} {}: {}. Check the name, the network and {}", action, url_.string(), status.message(),
         scheme_ == "s3://" ? "AWS_ENDPOINT_URL, AWS_REGION and the AWS credentials" : "the Google credentials");
  }

  template <class T>
  T Take(std::string_view action, arrow::Result<T> result) const {
    Check(action, result.status());
    return result.MoveValueUnsafe();
  }

  std::shared_ptr<arrow::io::RandomAccessFile> Read() const { return Take("read", client_->OpenInputFile(key_)); }
  std::shared_ptr<arrow::io::OutputStream> Create() const { return Take("write", client_->OpenOutputStream(key_)); }
  FileInfo Inspect() const { return Convert(Take("read", client_->GetFileInfo(key_)), url_); }

  std::vector<FileInfo> List() const {
    arrow::fs::FileSelector selector;
    selector.base_dir = key_;
    selector.allow_not_found = true;
    // Arrow lists a folder of GCS only if some object stands for it, so there the folders are found from what is in
    // them.
    selector.recursive = scheme_ == "gs://";
    std::map<std::string, FileInfo> entries;
    for (const auto& entry : Take("list", client_->GetFileInfo(selector))) {
      const std::string below = entry.path().substr(key_.size() + 1);
      const std::string name = below.substr(0, below.find('/'));
      entries[name] = name == below ? Convert(entry, url_ / name) : FileInfo{url_ / name, FileInfo::Kind::kFolder};
    }
    const auto found = std::views::values(entries);
    return {found.begin(), found.end()};
  }

  void RemoveAll() const {
    const FileInfo info = Inspect();
    if (!info.exists()) return;
    const arrow::Status status = info.is_folder() ? client_->DeleteDir(key_) : client_->DeleteFile(key_);
    if (!status.ok() && Inspect().exists()) Check("remove", status);  // For GCS, Arrow also misses that object here.
  }

 private:
  static FileInfo Convert(const arrow::fs::FileInfo& info, const Path& url) {
    if (info.IsFile()) return {url, FileInfo::Kind::kFile, info.size(), info.mtime().time_since_epoch().count()};
    return {url, info.IsDirectory() ? FileInfo::Kind::kFolder : FileInfo::Kind::kAbsent};
  }

  Path url_;
  std::string scheme_, key_;
  std::shared_ptr<arrow::fs::FileSystem> client_;
};

// Each way to open an object overrides what it can do.
class Object : public OpenFile {
 public:
  explicit Object(const Path& url) : place_(url) {}
  int64_t ReadAt(int64_t /*offset*/, std::span<std::byte> /*into*/) const override { Fail("not open for reading"); }
  void Write(std::span<const std::byte> /*bytes*/) override { Fail("not open for writing"); }
  void Sync() override {}
  bool TryLock() override { Fail("a store has no locks"); }

 protected:
  Place place_;
};

class ReadObject final : public Object {
 public:
  using Object::Object;
  int64_t size() const override { return size_; }
  int64_t ReadAt(int64_t offset, std::span<std::byte> into) const override {
    return offset >= size_ ? 0 : place_.Take("read", file_->ReadAt(offset, std::ssize(into), into.data()));
  }

 private:
  std::shared_ptr<arrow::io::RandomAccessFile> file_ = place_.Read();
  int64_t size_ = place_.Take("read", file_->GetSize());
};

class CreatedObject final : public Object {
 public:
  using Object::Object;
  // Arrow would publish the half that was written.
  ~CreatedObject() override {
    if (!stream_->closed()) static_cast<void>(stream_->Abort());
  }

  int64_t size() const override { return size_; }

  void Write(std::span<const std::byte> bytes) override {
    while (!bytes.empty()) {
      const int64_t count = std::min<int64_t>(std::ssize(bytes), kInFlight - size_ % kInFlight);
      place_.Check("write", stream_->Write(bytes.data(), count));
      size_ += count;
      bytes = bytes.subspan(count);
      if (size_ % kInFlight == 0) place_.Check("write", stream_->Flush());
    }
  }

  void Sync() override { place_.Check("write", stream_->Close()); }

 private:
  static constexpr int64_t kInFlight = 128 << 20;  // Arrow queues parts without bound, so this waits for them.

  std::shared_ptr<arrow::io::OutputStream> stream_ = place_.Create();
  int64_t size_ = 0;
};

void Upload(const Path& url, std::string_view text) {
  CreatedObject object(url);
  object.Write(std::as_bytes(std::span(text)));
  object.Sync();
}

// A store cannot append, so the text is kept here and sent whole.
class AppendedObject final : public Object {
 public:
  explicit AppendedObject(const Path& url) : Object(url), url_(url) {
    if (!place_.Inspect().exists()) return;
    const ReadObject before(url);
    text_.resize(before.size());
    sent_ = before.ReadAt(0, std::as_writable_bytes(std::span(text_)));
  }

  int64_t size() const override { return std::ssize(text_); }

  void Write(std::span<const std::byte> bytes) override {
    text_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (Clock::now() < due_) return;
    try {
      Sync();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the text is kept, and the caller's own Sync reports this.
    }
  }

  void Sync() override {
    if (sent_ == size()) return;
    const Clock::time_point start = Clock::now();
    due_ = start + 20 * kPeriod;  // Stays if the store does not answer.
    Upload(url_, text_);
    sent_ = size();
    due_ = Clock::now() + std::max<Clock::duration>(kPeriod, 200 * (Clock::now() - start));
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kPeriod{30};

  Path url_;
  std::string text_;
  int64_t sent_ = 0;
  Clock::time_point due_ = Clock::now() + kPeriod;
};

class Stores final : public FileSystem {
 public:
  std::unique_ptr<OpenFile> Open(const Path& path, File::Mode mode) override {
    if (mode == File::Mode::kRead) return std::make_unique<ReadObject>(path);
    if (mode == File::Mode::kCreate) return std::make_unique<CreatedObject>(path);
    return std::make_unique<AppendedObject>(path);
  }
  FileInfo Inspect(const Path& path) override { return Place(path).Inspect(); }
  std::vector<FileInfo> List(const Path& folder) override { return Place(folder).List(); }
  void Replace(const Path& path, std::string_view text) override { Upload(path, text); }
  void MakeFolder(const Path& /*path*/) override {}
  void SyncFolder(const Path& /*path*/) override {}
  void RemoveAll(const Path& path) override { Place(path).RemoveAll(); }
};

}  // namespace

std::shared_ptr<arrow::io::RandomAccessFile> OpenForArrow(const Path& path) {
  if (IsUrl(path)) return Place(path).Read();
  auto file = arrow::io::ReadableFile::Open(path.string());
  Require(file.ok(), "cannot read {}: {}", path.string(), file.status().message());
  return file.MoveValueUnsafe();
}

}  // namespace weft

weft::FileSystem* WeftObjectStores() {
  static weft::Stores stores;
  return &stores;
}
