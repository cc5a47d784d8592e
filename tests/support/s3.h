#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "support/files.h"
#include "weft/base/process.h"

namespace weft {

inline Path Seaweed() { return Path(WEFT_SOURCE_DIR) / ".conda-s3/bin/weed"; }

#define SKIP_WITHOUT_S3() \
  if (!exists(Seaweed())) GTEST_SKIP() << "SeaweedFS is not installed: run `make s3-server`"

// A real S3 server on the loopback interface, with one empty bucket. It sets this process's environment, and so that of
// its children, to reach the server and to ask no metadata service.
class S3Server {
 public:
  S3Server() {
    for (const char* name : {"AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_SESSION_TOKEN"}) unsetenv(name);
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    setenv("AWS_ACCESS_KEY_ID", "weft-test", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "weft-test-secret", 1);
    setenv("AWS_REGION", "us-east-1", 1);
    setenv("AWS_MAX_ATTEMPTS", "1", 1);
    setenv("AWS_ENDPOINT_URL", fmt::format("http://127.0.0.1:{}", ports_[0]).c_str(), 1);
    Start();
  }
  ~S3Server() {
    Stop();
    for (const char* part : {"s3", "master", "volume", "filer"}) {  // It has no flag for where these go.
      for (const int port : ports_) unlink(fmt::format("/tmp/seaweedfs-{}-grpc-{}.sock", part, port).c_str());
    }
  }
  S3Server(const S3Server&) = delete;
  S3Server& operator=(const S3Server&) = delete;

  static Path Url(const Path& name) { return Path("s3://bucket") / name; }

  // Kills the server. Start brings it back with its objects.
  void Stop() { process_.reset(); }

  void Start() {
    const std::string command = fmt::format(
        "cd '{}' && exec '{}' server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=127.0.0.1 -s3.port={} "
        "-s3.port.grpc={} -master.port={} -master.port.grpc={} -volume.port={} -volume.port.grpc={} -filer.port={} "
        "-filer.port.grpc={} -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock "
        "-master.peers=none "
        "-master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=64 -volume.minFreeSpace=0 >>log 2>&1",
        folder_.path().string(), Seaweed().string(), ports_[0], ports_[1], ports_[2], ports_[3], ports_[4], ports_[5],
        ports_[6], ports_[7]);
    process_.emplace(std::vector<std::string>{"/bin/sh", "-c", command});
    // SeaweedFS makes a bucket when it gets its first object.
    const auto write = [] { WriteFile(Url(".ready"), std::string(100'000, 'x')); };
    for (int tries = 0; ErrorOf(write) != "(no error)"; ++tries) {
      if (tries == 600) Fail("SeaweedFS did not start: {}\n{}", ErrorOf(write), ReadFile(folder_ / "log", 1 << 24));
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    RemoveAll(Url(".ready"));
  }

 private:
  static std::vector<int> FreePorts(int count) {
    std::vector<int> sockets, ports;
    for (int i = 0; i < count; ++i) {
      sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
      socklen_t size = sizeof(address);
      auto* const plain = reinterpret_cast<sockaddr*>(&address);
      const int bound = sockets.emplace_back(socket(AF_INET, SOCK_STREAM, 0));
      Require(bound >= 0 && bind(bound, plain, size) == 0 && getsockname(bound, plain, &size) == 0, "no free port");
      ports.push_back(ntohs(address.sin_port));
    }
    for (const int bound : sockets) close(bound);
    return ports;
  }

  TempFolder folder_;
  std::vector<int> ports_ = FreePorts(8);
  std::optional<Process> process_;
};

}  // namespace weft
