#include "net/server/metrics_page.h"

#include <sys/socket.h>

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_static_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <deque>
#include <thread>

namespace covey::net {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Content = std::function<std::string()>;

constexpr size_t kMostScrapes = 32;
constexpr size_t kLongestRequest = 8192;
constexpr std::chrono::seconds kLongestScrape{10};

// One connection, for one request. It lives as long as a read or a write waits on it.
class Scrape : public std::enable_shared_from_this<Scrape> {
 public:
  // Takes over the descriptor.
  Scrape(asio::io_context& loop, int descriptor) : socket_(loop), deadline_(loop, kLongestScrape) {
    error_code problem;
    socket_.assign({AF_UNSPEC, 0}, descriptor, problem);
    if (problem) close(descriptor);
    parser_.header_limit(kLongestRequest);
  }

  // `content` must outlive the loop's run.
  void start(const Content& content) {
    deadline_.async_wait([weak = weak_from_this()](error_code /*cancelled*/) {
      if (const std::shared_ptr<Scrape> late = weak.lock()) late->hang_up();
    });
    http::async_read_header(socket_, buffer_, parser_,
                            [self = shared_from_this(), &content](error_code problem, size_t /*bytes*/) {
                              if (!problem) self->respond(content);
                            });
  }

  void hang_up() {
    error_code harmless;
    socket_.close(harmless);
  }

 private:
  void respond(const Content& content) {
    const auto target = parser_.get().target();
    const bool is_found =
        parser_.get().method() == http::verb::get && target.substr(0, target.find('?')) == "/metrics";
    response_.result(is_found ? http::status::ok : http::status::not_found);
    response_.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    response_.keep_alive(false);
    response_.body() = is_found ? content() : "The metrics are at /metrics.\n";
    response_.prepare_payload();
    http::async_write(socket_, response_,
                      [self = shared_from_this()](error_code /*problem*/, size_t /*bytes*/) {});
  }

  asio::generic::stream_protocol::socket socket_;
  asio::steady_timer deadline_;
  boost::beast::flat_static_buffer<kLongestRequest> buffer_;
  http::request_parser<http::empty_body> parser_;
  http::response<http::string_body> response_;
};

}  // namespace

class MetricsPage::Server {
 public:
  Server(const Descriptor& listener, Content content)
      : content_(std::move(content)), listener_(loop_, listener.get()) {
    await_scraper();
    thread_ = std::thread([this] { loop_.run(); });
  }

  ~Server() {
    loop_.stop();
    thread_.join();
    listener_.release();
  }

 private:
  void await_scraper() {
    listener_.async_wait(asio::posix::stream_descriptor::wait_read, [this](error_code /*problem*/) {
      // Asio's own accept would let the programs that the server starts inherit the socket.
      const int descriptor = accept4(listener_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC);
      if (descriptor >= 0) admit(std::make_shared<Scrape>(loop_, descriptor));
      await_scraper();
    });
  }

  // The oldest gives way, so that idle connections can neither shut a scraper out nor use up descriptors.
  void admit(const std::shared_ptr<Scrape>& scrape) {
    std::erase_if(scrapes_, [](const std::weak_ptr<Scrape>& other) { return other.expired(); });
    if (scrapes_.size() == kMostScrapes) {
      scrapes_.front().lock()->hang_up();
      scrapes_.pop_front();
    }
    scrapes_.push_back(scrape);
    scrape->start(content_);
  }

  Content content_;
  asio::io_context loop_;
  asio::posix::stream_descriptor listener_;  // borrowed
  std::deque<std::weak_ptr<Scrape>> scrapes_;
  std::thread thread_;
};

MetricsPage::MetricsPage(const Address& address, std::function<std::string()> content)
    : listener_(listen_at(address, "--metrics")),
      server_(std::make_unique<Server>(listener_, std::move(content))) {}

MetricsPage::~MetricsPage() = default;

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
