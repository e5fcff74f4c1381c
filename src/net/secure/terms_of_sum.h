// What a site and the one who gathers a masked sum must work out alike.
#pragma once

#include "federation/secure/contribution.h"
#include "federation/secure/shamir.h"
#include "masking.pb.h"
#include "net/secure/crypto.h"

namespace covey::net {

// The one tensor of a masked upload.
inline TensorInfo masked_tensor(int64_t words) {
  return {"masked", {ElementType::Kind::Unsigned, sizeof(uint32_t)}, {words}};
}

// What a site seals for each other.
struct SealedShares {
  SecretShare of_mask_key{};
  SecretShare of_own_seed{};
  SecretKey for_tag{};  // the same for all: its part of the key that tags the sizes
};
constexpr size_t kSealedShareBytes = sizeof(SealedShares) + kSealBytes;

using WireFields = google::protobuf::RepeatedPtrField<wire::Field>;

void to_wire(std::span<const SummandField> fields, WireFields& out);

// Empty if they are too many or too long, or a name comes twice.
std::optional<std::vector<SummandField>> from_wire(const WireFields& fields);

// How many must sign the survivors, and give their shares: no site's own minimum is less.
int threshold_of(const wire::Roster& roster);

// Every key of an attempt follows from its roster, and the update's masks from the sizes too.
std::string digest_of(const wire::Roster& roster);
std::string binding_of(const std::string& roster_digest, const wire::Sizes& sizes);

// The site with the lower place adds a pair's mask, and the other subtracts it.
void add_pair_mask(Masks& masks, const SecretKey& agreed, int own, int other, const std::string& binding);

template <class Plain>
std::string bytes_of(std::span<Plain> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// Any bytes after the last whole one are left out.
template <class Plain>
std::vector<Plain> values_in(const std::string& bytes) {
  std::vector<Plain> values(bytes.size() / sizeof(Plain));
  std::copy_n(bytes.data(), values.size() * sizeof(Plain), reinterpret_cast<char*>(values.data()));
  return values;
}

}  // namespace covey::net
