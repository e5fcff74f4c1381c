// An invitation, as the one word that a site is given.
#pragma once

#include "net/address.h"

namespace covey::net {

constexpr int kTokenSecretBytes = 16;

struct Token {
  std::string authority;  // its certificate's fingerprint
  std::string secret;
  std::string name;
  Address server;

  std::string text() const;
};

// Throws bad input, which never shows the text.
Token parse_token(const std::string& text);

}  // namespace covey::net
