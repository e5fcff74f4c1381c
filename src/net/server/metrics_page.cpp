#include "net/server/metrics_page.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <deque>

#include "base/clock.h"

namespace covey::net {
namespace {

constexpr size_t kMostScrapers = 32;
constexpr size_t kLongestRequest = 8192;
constexpr double kScrapeSeconds = 10;

struct Scraper {
  Descriptor socket;
  std::string request = {};
  std::string unsent = {};
  Stopwatch watch = {};
  bool is_done = false;
};

}  // namespace

MetricsPage::MetricsPage(const Address& address, std::function<std::string()> content)
    : listener_(listen_at(address, "--metrics")),
      content_(std::move(content)),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

std::string MetricsPage::response_to(const std::string& request) const {
  const bool is_found = request.starts_with("GET /metrics ") || request.starts_with("GET /metrics?");
  const std::string body = is_found ? content_() : "The metrics are at /metrics.\n";
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: "
      "{}\r\nConnection: close\r\n\r\n{}",
      is_found ? "200 OK" : "404 Not Found", body.size(), body);
}

void MetricsPage::serve(const std::stop_token& stop) const {
  std::deque<Scraper> scrapers;
  while (!stop.stop_requested()) {
    std::vector<pollfd> watched;
    watched.reserve(scrapers.size() + 1);
    for (const Scraper& scraper : scrapers) {
      watched.push_back(
          {scraper.socket.get(), static_cast<short>(scraper.unsent.empty() ? POLLIN : POLLOUT), 0});
    }
    watched.push_back({listener_.get(), POLLIN, 0});
    poll(watched.data(), watched.size(), 100);
    for (size_t index = 0; index < scrapers.size(); ++index) {
      Scraper& scraper = scrapers[index];
      if (watched[index].revents == 0) continue;
      std::array<char, 1024> room{};
      const bool is_reading = scraper.unsent.empty();
      const ssize_t count =
          is_reading ? recv(scraper.socket.get(), room.data(), room.size(), 0)
                     : send(scraper.socket.get(), scraper.unsent.data(), scraper.unsent.size(), MSG_NOSIGNAL);
      if (count > 0) is_reading ? scraper.request.append(room.data(), count) : scraper.unsent.erase(0, count);
      if (is_reading && scraper.request.find("\r\n\r\n") != std::string::npos) {
        scraper.unsent = response_to(scraper.request);
      }
      scraper.is_done =
          count <= 0 || scraper.request.size() > kLongestRequest || (!is_reading && scraper.unsent.empty());
    }
    std::erase_if(scrapers, [](const Scraper& scraper) {
      return scraper.is_done || scraper.watch.seconds() > kScrapeSeconds;
    });
    if (Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)); socket) {
      if (scrapers.size() == kMostScrapers) scrapers.pop_front();
      scrapers.push_back({std::move(socket)});
    }
  }
}

void MetricsText::add(const std::string& name, const std::string& help, double value, const Labels& labels) {
  if (std::exchange(last_name_, name) != name) {
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }
  text_ += name;
  for (const auto& [label, text] : labels) {
    text_ += (&label == &labels.front().first ? "{" : ",") + label + "=\"";
    for (const char letter : text) {
      if (letter == '"' || letter == '\\' || letter == '\n') text_ += '\\';
      text_ += letter == '\n' ? 'n' : letter;
    }
    text_ += '"';
  }
  text_ += fmt::format("{} {}\n", labels.empty() ? "" : "}", value);
}

}  // namespace covey::net
