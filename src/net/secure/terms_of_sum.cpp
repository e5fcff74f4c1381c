#include "net/secure/terms_of_sum.h"

#include "federation/secure/choice.h"

namespace covey::net {

void to_wire(std::span<const SummandField> fields, WireFields& out) {
  for (const SummandField& field : fields) {
    wire::Field& entry = *out.Add();
    entry.set_name(field.name);
    entry.set_size(field.size);
    entry.set_holds_counts(field.holds_counts);
  }
}

std::optional<std::vector<SummandField>> from_wire(const WireFields& fields) {
  constexpr int kMostFields = 10000;
  constexpr size_t kLongestFieldName = 250;
  constexpr int64_t kMostHeadWords = int64_t{1} << 26;
  std::vector<SummandField> result;
  std::set<std::string_view> names;
  for (const wire::Field& field : fields) {
    if (field.size() < 1 || field.name().size() > kLongestFieldName || !names.insert(field.name()).second)
      return std::nullopt;
    result.push_back({field.name(), field.size(), field.holds_counts()});
  }
  return fields.size() <= kMostFields && head_words_of(result) <= kMostHeadWords ? std::optional(result)
                                                                                 : std::nullopt;
}

int threshold_of(const wire::Roster& roster) {
  int threshold = threshold_for(roster.adverts_size());
  for (const wire::Advert& advert : roster.adverts()) threshold = std::max(threshold, advert.min_sites());
  return threshold;
}

std::string digest_of(const wire::Roster& roster) {
  // Not of the message's bytes, which two builds may write differently.
  std::vector<std::string> parts{std::to_string(roster.adverts_size())};
  for (const wire::Advert& advert : roster.adverts())
    parts.push_back(
        digest_of_all({advert.chain(), advert.cipher_key(), advert.mask_key(), advert.signature()}));
  for (const wire::Field& field : roster.fields())
    parts.push_back(fmt::format("{} {} {}", field.size(), field.holds_counts() ? 1 : 0, field.name()));
  return digest_of_all({parts.begin(), parts.end()});
}

std::string binding_of(const std::string& roster_digest, const wire::Sizes& sizes) {
  return digest_of_all({"update", roster_digest, sizes.sum()});
}

void add_pair_mask(Masks& masks, const SecretKey& agreed, int own, int other, const std::string& binding) {
  masks.add(derive_key(agreed, binding), own > other);
}

}  // namespace covey::net
