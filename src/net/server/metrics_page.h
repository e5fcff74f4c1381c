// Prometheus metrics, over plain HTTP.
#pragma once

#include <functional>
#include <thread>

#include "net/transport/socket.h"

namespace covey::net {

class MetricsPage {
 public:
  // `content` is called on another thread. Throws bad input if the address cannot be had.
  MetricsPage(const Address& address, std::function<std::string()> content);

  int port() const { return port_of(listener_); }

 private:
  void serve(const std::stop_token& stop) const;
  std::string response_to(const std::string& request) const;

  Descriptor listener_;
  std::function<std::string()> content_;
  std::jthread thread_;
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
