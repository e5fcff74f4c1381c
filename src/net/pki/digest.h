// Hashes and secret bytes, over OpenSSL.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace covey::net {

std::string sha256(std::string_view bytes);
std::string sha256(const Pieces& bytes);
std::string secret_bytes(int count);
std::string in_hex(std::string_view bytes);

// Throws with OpenSSL's own reason.
void require_openssl(bool worked);

}  // namespace covey::net
