#pragma once

#include <dlfcn.h>

#include "weft/base/environment.h"

namespace weft {

// The file of authorities to trust: the user's, the system's, or else the one that is installed beside the library.
// The path that libcurl was built with may not exist here, and lacks what the system's keeper has added.
inline std::string TrustedAuthorities() {
  std::string file = Variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  Dl_info library{};
  const bool found = dladdr(reinterpret_cast<void*>(&TrustedAuthorities), &library) != 0;
  for (const Path& path : {Path("/etc/ssl/certs/ca-certificates.crt"), Path("/etc/pki/tls/certs/ca-bundle.crt"),
                           Path("/etc/ssl/ca-bundle.pem"), Path("/etc/ssl/cert.pem"),
                           found ? Path(library.dli_fname).replace_filename("cacert.pem") : Path()}) {
    if (file.empty() && IsFile(path)) file = path;
  }
  return file;
}

}  // namespace weft
