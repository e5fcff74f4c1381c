// What a swarm asks of etcd.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/error.h"
#include "net/address.h"

namespace covey::swarm {

struct EtcdAccess {
  std::string urls;  // with commas between

  // As PEM, for https. The last two may be empty.
  struct Tls {
    std::string roots;
    std::string chain;
    std::string key;
  };
  std::function<Tls()> tls;

  double call_seconds = 2;
};

// No endpoint answered, or etcd refused. What was asked may have been done all the same.
struct EtcdDown : Error {
  using Error::Error;
};

// Its methods are safe in any thread. They throw EtcdDown.
class Etcd {
 public:
  virtual ~Etcd() = default;

  struct Value {
    std::string key;
    std::string value;
    int64_t revision = 0;  // of its last change
    int64_t lease = 0;
    bool is_removed = false;
  };

  struct Values {
    int64_t revision = 0;
    std::vector<Value> values;
  };

  // A key that ends in '/' stands for all that begin with it.
  virtual Values get(const std::string& key) = 0;

  struct Transaction {
    std::vector<std::pair<std::string, int64_t>> revisions;  // what must hold; 0 for a key that is absent
    std::vector<Value> changes;
  };

  // False if a condition failed, or a lease has ended.
  virtual bool transact(const Transaction& transaction) = 0;

  // Hands on each change after `revision`. Returns when stopped, or when the watch breaks.
  virtual void watch(const std::string& key, int64_t revision, const std::stop_token& stop,
                     const std::function<void(const Values&)>& take) = 0;

  virtual int64_t grant_lease(double seconds) = 0;
  virtual void revoke_lease(int64_t lease) = 0;

  // False if it has ended.
  virtual bool renew_lease(int64_t lease) = 0;

  // Tries them all. Warns of those that do not answer, and throws bad input if they are not one cluster.
  virtual void check_endpoints() = 0;
};

// A client that turns to the next endpoint when one fails. Throws bad input for a URL that cannot be used.
std::unique_ptr<Etcd> etcd_client(const EtcdAccess& access);

}  // namespace covey::swarm
