#include "weft/hub/digest.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <memory>
#include <vector>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr int64_t kBlockBytes = 1 << 20;

std::string Digest(const EVP_MD* kind, std::string_view prefix, const File& file) {
  const auto check = [&](int result) { Require(result == 1, "OpenSSL cannot hash {}", file.path().string()); };
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  check(EVP_DigestInit_ex(context.get(), kind, nullptr));
  check(EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()));
  std::vector<std::byte> block(kBlockBytes);
  for (int64_t offset = 0; offset < file.size(); offset += kBlockBytes) {
    check(EVP_DigestUpdate(context.get(), block.data(), file.ReadAt(offset, block)));
  }
  std::vector<unsigned char> digest(EVP_MD_size(kind));
  check(EVP_DigestFinal_ex(context.get(), digest.data(), nullptr));
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace

std::string Sha256(const Path& path) { return Digest(EVP_sha256(), "", File(path, File::Mode::kRead)); }

std::string GitSha1(const Path& path) {
  const File file(path, File::Mode::kRead);
  return Digest(EVP_sha1(), fmt::format("blob {}{}", file.size(), '\0'), file);
}

std::string Sha256OfText(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace weft
