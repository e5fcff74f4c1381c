// Hashes and secret bytes, over OpenSSL.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "tensor/stored_tensors.h"

namespace covey::net {

std::string sha256(std::string_view bytes);
std::string sha256(const Pieces& bytes);
std::string sha256(const StoredTensors& tensors);  // of their names, types, shapes and bytes, in any order
std::string secret_bytes(int count);
uint64_t random_id();
std::string in_hex(std::string_view bytes);

// Throws with OpenSSL's own reason.
void require_openssl(bool worked);

}  // namespace covey::net
