// Prometheus metrics, over plain HTTP.
#pragma once

#include <functional>
#include <memory>

#include "net/transport/socket.h"

namespace covey::net {

// Serves until it is destroyed. Slow, long or many requests are cut off, and hold up no other.
class MetricsPage {
 public:
  // `content` is called on another thread. Throws bad input if the address cannot be had.
  MetricsPage(const Address& address, std::function<std::string()> content);
  ~MetricsPage();

  int port() const { return port_of(listener_); }

 private:
  class Server;

  Descriptor listener_;
  std::unique_ptr<Server> server_;
};

// Builds the text format.
class MetricsText {
 public:
  using Labels = std::vector<std::pair<std::string, std::string>>;

  // A name that ends in _total is a counter, and any other a gauge. One name's values must come together.
  void add(const std::string& name, const std::string& help, double value, const Labels& labels = {});

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::string last_name_;
};

}  // namespace covey::net
