#include "weft/arrow/clients.h"

#include <arrow/filesystem/gcsfs.h>
#include <arrow/filesystem/s3fs.h>
#include <arrow/util/config.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "weft/base/certificates.h"
#include "weft/base/environment.h"

namespace weft {
namespace {

using Client = std::shared_ptr<arrow::fs::FileSystem>;

constexpr double kPatienceSeconds = 60;

void SetEndpoint(auto& options, const std::string& url) {
  const size_t scheme = url.find("://");
  if (scheme != url.npos) options.scheme = url.substr(0, scheme);
  options.endpoint_override = scheme == url.npos ? url : url.substr(scheme + 3);
}

// Debian's Arrow, for one, has neither store.
[[maybe_unused]] arrow::Status Lacking(std::string_view store) {
  return arrow::Status::NotImplemented("the system's Arrow was built without ", store, ". Build Weft without SYSTEM=1");
}

#ifdef ARROW_S3
arrow::Result<Client> S3(const std::string& bucket, const std::string& endpoint) {
  ARROW_RETURN_NOT_OK(arrow::fs::Initialize({.tls_ca_file_path = Variable({"AWS_CA_BUNDLE"}, TrustedAuthorities())}));
  ARROW_RETURN_NOT_OK(arrow::fs::EnsureS3Initialized());
  auto options = arrow::fs::S3Options::Defaults();
  SetEndpoint(options, endpoint);
  options.region = Variable({"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (options.region.empty() && endpoint.empty()) {
    ARROW_ASSIGN_OR_RAISE(options.region, arrow::fs::ResolveS3BucketRegion(bucket));
  }
  options.connect_timeout = 10;
  options.request_timeout = kPatienceSeconds;
  options.allow_delayed_open = true;  // A small object is then one request.
  const int64_t attempts = std::strtol(Variable({"AWS_MAX_ATTEMPTS"}).c_str(), nullptr, 10);
  options.retry_strategy = arrow::fs::S3RetryStrategy::GetAwsStandardRetryStrategy(attempts > 0 ? attempts : 6);
  ARROW_ASSIGN_OR_RAISE(Client client, arrow::fs::S3FileSystem::Make(options));
  // After the first client, so that it runs before the destructors of what that set up.
  [[maybe_unused]] static const int registered = std::atexit([] { static_cast<void>(arrow::fs::EnsureS3Finalized()); });
  return client;
}
#else
arrow::Result<Client> S3(const std::string& /*bucket*/, const std::string& /*endpoint*/) { return Lacking("S3"); }
#endif

#ifdef ARROW_GCS
arrow::Result<Client> Gcs(const std::string& emulator) {
  auto options = emulator.empty() ? arrow::fs::GcsOptions::Defaults() : arrow::fs::GcsOptions::Anonymous();
  SetEndpoint(options, emulator);
  options.retry_limit_seconds = kPatienceSeconds;
  ARROW_ASSIGN_OR_RAISE(Client client, arrow::fs::GcsFileSystem::Make(options));
  return client;
}
#else
arrow::Result<Client> Gcs(const std::string& /*emulator*/) { return Lacking("GCS"); }
#endif

}  // namespace

arrow::Result<Client> ClientFor(const std::string& scheme, const std::string& bucket) {
  static std::mutex mutex;
  static auto* const clients = new std::map<std::string, Client>;  // Files that are static may outlast a static map.
  const bool s3 = scheme == "s3://";
  const std::string endpoint =
      s3 ? Variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}) : Variable({"STORAGE_EMULATOR_HOST"});
  const std::scoped_lock lock(mutex);
  Client& client = (*clients)[scheme + bucket + " at " + endpoint];
  if (!client) {
    ARROW_ASSIGN_OR_RAISE(client, s3 ? S3(bucket, endpoint) : Gcs(endpoint));
  }
  return client;
}

}  // namespace weft
