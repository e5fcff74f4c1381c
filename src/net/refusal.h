// An error that crosses the network.
#pragma once

#include <grpcpp/support/status_code_enum.h>

#include "base/error.h"

namespace covey::net {

using Code = grpc::StatusCode;

class Refusal : public Error {
 public:
  Refusal(Code code, const std::string& cause, std::string hint = "")
      : Error(kExitBadInput, cause, std::move(hint)), code_(code) {}

  Code code() const { return code_; }

  // Whether the network is at fault, so that the same call may work later.
  bool is_passing() const {
    return code_ == Code::UNAVAILABLE || code_ == Code::CANCELLED || code_ == Code::DEADLINE_EXCEEDED ||
           code_ == Code::DATA_LOSS || code_ == Code::INTERNAL || code_ == Code::UNKNOWN;
  }

 private:
  Code code_;
};

// This side does not trust the other's certificate.
class Distrust : public Refusal {
 public:
  explicit Distrust(const Refusal& verdict) : Refusal(verdict) {}
};

}  // namespace covey::net
