#include "hub/mock_hub.h"

#include <fmt/format.h>
#include <httplib.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <nlohmann/json.hpp>
#include <regex>
#include <thread>

#include "support/files.h"
#include "weft/hub/digest.h"

namespace weft {
namespace {

std::unique_ptr<httplib::Server> TlsServer(const Path& certificate_file) {
  const std::shared_ptr<EVP_PKEY> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::shared_ptr<X509> certificate(X509_new(), X509_free);
  X509_NAME* name = X509_get_subject_name(certificate.get());
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char*>("127.0.0.1"), -1, -1, 0);
  X509_set_issuer_name(certificate.get(), name);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -60);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  X509_set_pubkey(certificate.get(), key.get());
  X509_sign(certificate.get(), key.get(), EVP_sha256());
  {
    const std::shared_ptr<BIO> file(BIO_new_file(certificate_file.c_str(), "w"), BIO_free);
    PEM_write_bio_X509(file.get(), certificate.get());
    PEM_write_bio_PrivateKey(file.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  }
  return std::make_unique<httplib::SSLServer>(certificate_file.c_str(), certificate_file.c_str());
}

template <class T>
T Next(std::deque<T>& queue, T otherwise) {
  if (queue.empty()) return otherwise;
  const T next = queue.front();
  queue.pop_front();
  return next;
}

bool IsLarge(const std::string& file) { return file.ends_with(".safetensors") || file.ends_with(".parquet"); }

std::string HashOf(const std::string& body, bool is_large) {
  const TempFolder folder;
  return (is_large ? Sha256 : GitSha1)(folder.Write("body", body));
}

void SendBody(MockHub& hub, const httplib::Request& request, httplib::Response& response, std::string body) {
  if (hub.corrupts) body.back() ^= 1;
  if (hub.ignores_range) const_cast<httplib::Request&>(request).ranges.clear();
  const size_t cut = request.method == "GET" ? Next<int64_t>(hub.cuts, body.size()) : 0;
  response.set_content_provider(body.size(), "text/plain", [=](size_t offset, size_t length, httplib::DataSink& sink) {
    sink.write(body.data() + offset, std::min(length, cut));
    return cut >= length;
  });
}

// Three entries a page.
void SendPage(MockHub& hub, const httplib::Request& request, httplib::Response& response, const std::string& commit) {
  nlohmann::json entries = {{{"type", "directory"}, {"path", "data"}, {"oid", commit}, {"size", 0}}};
  for (const auto& [file, body] : hub.commits[commit]) {
    if (request.get_param_value("recursive") != "true" && file.find('/') != file.npos) continue;
    nlohmann::json entry{{"type", "file"}, {"path", file}, {"oid", HashOf(body, false)}, {"size", body.size()}};
    if (IsLarge(file)) entry["lfs"] = {{"oid", HashOf(body, true)}, {"size", body.size()}, {"pointerSize", 130}};
    entries.push_back(entry);
  }
  const int64_t begin = request.has_param("cursor") ? std::stoll(request.get_param_value("cursor")) : 0;
  const int64_t end = std::min(begin + 3, std::ssize(entries));
  if (end < std::ssize(entries)) {
    response.set_header("Link", fmt::format("<{}{}?recursive=true&cursor={}>; rel=\"next\"",
                                            hub.next_pages.empty() ? hub.url() : hub.next_pages, request.path, end));
  }
  SendBody(hub, request, response,
           nlohmann::json(nlohmann::json::array_t(entries.begin() + begin, entries.begin() + end)).dump());
}

void Answer(MockHub& hub, const httplib::Request& request, httplib::Response& response) {
  const std::string authorization = request.get_header_value("Authorization");
  hub.requests.push_back({request.method, request.target, authorization, request.get_header_value("Range")});
  const auto refuse = [&](int status, const char* code) {
    response.status = hub.is_mirror ? 404 : status;
    response.headers.clear();
    if (!hub.is_mirror) response.set_header("X-Error-Code", code);
    response.set_header("X-Error-Message", "no, " + authorization);
  };
  if (const int status = Next(hub.failures, 0)) {
    response.status = status;
    if (status == 429) response.set_header("Retry-After", std::to_string(hub.retry_after));
    return;
  }
  if (!hub.moved_to.empty()) return response.set_redirect(hub.moved_to + request.target, 307);

  // A request to a proxy has the whole URL as its target.
  static const std::regex route("(?:http://[^/]+)?(?:/datasets)?/owner/model/resolve/([^/]+)/(.+)");
  static const std::regex api("/api/datasets/owner/model/(?:revision|tree)/([^/?]+)(.*)");
  std::smatch match;
  const bool is_api = std::regex_match(request.target, match, api);
  if (!is_api && !std::regex_match(request.target, match, route)) return refuse(401, "RepoNotFound");
  if (!hub.gate.empty() && authorization != "Bearer " + hub.gate) return refuse(401, "GatedRepo");
  const std::string revision = httplib::decode_path_component(match[1]);
  const std::string file = httplib::decode_path_component(match[2]);
  const std::string commit = hub.refs.contains(revision) ? hub.refs[revision] : revision;
  if (!hub.commits.contains(commit)) return refuse(404, "RevisionNotFound");
  if (is_api && request.path.find("/tree/") != std::string::npos) return SendPage(hub, request, response, commit);
  if (is_api) return SendBody(hub, request, response, fmt::format(R"({{"id": "owner/model", "sha": "{}"}})", commit));
  const bool exists = hub.commits[commit].contains(file);
  if (!exists) refuse(404, "EntryNotFound");
  if (exists || !hub.is_mirror) response.set_header("X-Repo-Commit", commit);
  if (!exists) return;

  const std::string& body = hub.commits[commit][file];
  const bool is_large = IsLarge(file);
  const std::string etag = !hub.etag.empty() ? hub.etag : HashOf(body, is_large);
  if (is_large && !hub.store.empty()) {
    response.set_header("X-Linked-Etag", '"' + etag + '"');
    response.set_header("X-Linked-Size", std::to_string(body.size()));
    return response.set_redirect(hub.store + request.target);
  }
  response.set_header("ETag", "W/\"" + etag + '"');
  SendBody(hub, request, response, body);
}

}  // namespace

struct MockHub::Server {
  std::unique_ptr<httplib::Server> http;
  std::string url;
  std::mutex mutex;
  std::thread thread;
};

MockHub::MockHub(const Path& certificate) : server_(std::make_unique<Server>()) {
  server_->http = certificate.empty() ? std::make_unique<httplib::Server>() : TlsServer(certificate);
  httplib::Server& http = *server_->http;
  http.set_keep_alive_max_count(1);  // An open connection would delay Stop.
  http.Get(".*", [this](const httplib::Request& request, httplib::Response& response) {
    const std::scoped_lock lock(server_->mutex);
    Answer(*this, request, response);
  });
  server_->url =
      fmt::format("http{}://127.0.0.1:{}", certificate.empty() ? "" : "s", http.bind_to_any_port("127.0.0.1"));
  server_->thread = std::thread([&http] { http.listen_after_bind(); });
  http.wait_until_ready();
}

MockHub::~MockHub() { Stop(); }

std::string MockHub::url() const { return server_->url; }

void MockHub::Stop() {
  server_->http->stop();
  if (server_->thread.joinable()) server_->thread.join();
}

}  // namespace weft
