#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "support/files.h"
#include "weft/base/process.h"

namespace weft {

// Headless Chromium, driven through its DevTools protocol. It can reach nothing but this machine.
class Browser {
 public:
  using Json = nlohmann::json;

  static constexpr const char* kFind = "command -v chromium-headless-shell || command -v chromium";
  static bool IsInstalled() { return Process({"/bin/sh", "-c", kFind}, /*silent=*/true).Wait() == 0; }

  Browser() {
    int ends[2];
    Require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "no socket pair");
    socket_ = ends[0];
    const std::string command = fmt::format(
        "exec \"$({})\" --headless --no-sandbox --disable-gpu --disable-background-networking --no-proxy-server "
        "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --user-data-dir='{}' --remote-debugging-pipe "
        "3<&0 4>&1 >/dev/null 2>&1",
        kFind, profile_.path().string());
    process_.emplace(std::vector<std::string>{"/bin/sh", "-c", command}, ends[1], ends[1]);
    close(ends[1]);
    const Json target = Call("Target.createTarget", {{"url", "about:blank"}})["targetId"];
    session_ = Call("Target.attachToTarget", {{"targetId", target}, {"flatten", true}})["sessionId"];
    for (const char* domain : {"Page", "Runtime", "Log", "Network"}) Call(fmt::format("{}.enable", domain));
    Resize(1280, 900);
  }
  ~Browser() { close(socket_); }

  Json Call(const std::string& method, const Json& params = Json::object()) {
    Json message{{"id", ++last_id_}, {"method", method}, {"params", params}};
    if (!session_.empty()) message["sessionId"] = session_;
    const std::string bytes = message.dump() + '\0';
    Require(write(socket_, bytes.data(), bytes.size()) == std::ssize(bytes), "Chromium has gone");
    while ((message = Receive())["id"] != last_id_) continue;
    Require(!message.contains("error"), "{}: {}", method, message.dump());
    return message["result"];
  }

  void Open(const std::string& url) {
    loaded_ = false;
    Call("Page.navigate", {{"url", url}});
    while (!loaded_) Receive();
    Settle();
  }

  Json Eval(const std::string& script) {
    Json reply = Call("Runtime.evaluate", {{"expression", script}, {"returnByValue", true}, {"awaitPromise", true}});
    Require(!reply.contains("exceptionDetails"), "{}: {}", script, reply.dump());
    return reply["result"]["value"];
  }

  // Until observers have fired, and what they drew is on the screen.
  void Settle() { Eval("(async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame); })()"); }

  // Of all the elements that match, with | between them.
  std::string Text(const std::string& selector) {
    return Eval(
        fmt::format("[...document.querySelectorAll({})].map(e => e.textContent).join('|')", Json(selector).dump()));
  }

  void AwaitText(const std::string& selector, std::string_view part) {
    for (int tries = 0; Text(selector).find(part) == std::string::npos; ++tries) {
      Require(tries < 1200, "{} never had {}: {}", selector, part, Text(selector));
      poll(nullptr, 0, 50);
    }
  }

  // A real event of the mouse, at a share of an element's width.
  void Mouse(const std::string& type, const std::string& selector, double share = 0.5, int clicks = 1) {
    Json event =
        Eval(fmt::format("{{ const e = document.querySelector({}); e.scrollIntoView({{block: 'center'}}); const r = "
                         "e.getBoundingClientRect();"
                         "({{x: r.x + {} * r.width, y: r.y + r.height / 2}}) }}",
                         Json(selector).dump(), share));
    Settle();
    event.update({{"type", type}, {"button", type == "mouseMoved" ? "none" : "left"}, {"clickCount", clicks}});
    Call("Input.dispatchMouseEvent", event);
    Settle();
  }
  void Click(const std::string& selector, int clicks = 1) {
    for (const char* type : {"mousePressed", "mouseReleased"}) Mouse(type, selector, 0.5, clicks);
  }

  void Resize(int width, int height) {
    Call("Emulation.setDeviceMetricsOverride",
         {{"width", width}, {"height", height}, {"deviceScaleFactor", 1}, {"mobile", false}});
  }

  std::vector<std::string> faults;    // Exceptions, dialogs, and what the page's own policy blocked.
  std::vector<std::string> requests;  // Their URLs.

 private:
  Json Receive() {
    while (unread_.find('\0') == unread_.npos) {
      pollfd wanted{socket_, POLLIN, 0};
      char bytes[1 << 16];
      const ssize_t count = poll(&wanted, 1, 120'000) == 1 ? read(socket_, bytes, sizeof bytes) : 0;
      Require(count > 0, "Chromium does not answer");
      unread_.append(bytes, count);
    }
    Json message = Json::parse(unread_.c_str());
    unread_.erase(0, unread_.find('\0') + 1);
    const std::string event = message.value("method", "");
    loaded_ = loaded_ || event == "Page.loadEventFired";
    if (event == "Network.requestWillBeSent") requests.push_back(message["params"]["request"]["url"]);
    if (event == "Runtime.exceptionThrown" || event == "Page.javascriptDialogOpening" ||
        (event == "Log.entryAdded" && message["params"]["entry"]["source"] == "security")) {
      faults.push_back(message.dump());
    }
    return message;
  }

  TempFolder profile_;
  std::optional<Process> process_;
  int socket_ = -1;
  int last_id_ = 0;
  bool loaded_ = false;
  std::string session_, unread_;
};

}  // namespace weft
