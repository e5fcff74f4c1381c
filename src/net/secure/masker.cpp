#include "net/secure/masker.h"

#include <cstring>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/secure/choice.h"

namespace covey::net {
namespace {

void refuse_unless(bool holds, const std::string& cause) {
  if (!holds) throw bad_input(cause, "an honest server never asks that: do not trust this one");
}

}  // namespace

const PeerDirectory::Peer& PeerDirectory::find(const std::string& chain, const Identity& own) {
  if (known_.contains(chain)) return known_.at(chain);
  const std::vector<Certificate> certificates = Certificate::all_in(chain);
  // Its dates are for the server to judge, whose clock may not be this one's.
  refuse_unless(!certificates.empty() && certificates[0].is_signed_by(own.authority) &&
                    certificates[0].is_of(Holder::Site),
                "the roster has a certificate that is not of one of this federation's sites");
  if (std::ssize(known_) > 2 * int64_t{kMostMasked}) known_.clear();
  const Key key = certificates[0].key();
  return known_.emplace(chain, Peer{certificates[0].name(), key, key.public_digest()}).first->second;
}

Masker::Masker(Setup setup) : setup_(std::move(setup)), identity_(setup_.gate.identity().load()) {}

std::string Masker::advert_message(const std::string& name, const wire::Advert& advert) const {
  return digest_of_all({"Covey's keys for a masked sum", setup_.context, name, advert.cipher_key(),
                        advert.mask_key(), std::to_string(advert.min_sites())});
}

void Masker::advertise(wire::MaskReply& reply) const {
  wire::Advert& advert = *reply.mutable_advert();
  advert.set_chain(identity_.certificate.pem());
  advert.set_cipher_key(public_half(cipher_key_));
  advert.set_mask_key(public_half(mask_key_));
  advert.set_min_sites(setup_.gate.policy().min_sites);
  advert.set_signature(identity_.key.sign(advert_message(identity_.name(), advert)));
  to_wire(fields_of(setup_.contribution.summands()), *reply.mutable_fields());
  for (const std::string& name : setup_.lists.of(setup_.sum)) reply.add_signed_before(name);
}

void Masker::check_roster(const wire::Roster& roster) {
  auto listed = setup_.cohort.begin();
  KeyDigests peers;
  for (const wire::Advert& advert : roster.adverts()) {
    Member member{setup_.directory.find(advert.chain(), identity_)};
    const std::string& name = member.peer.name;
    listed = std::find(listed, setup_.cohort.end(), name);
    refuse_unless(listed != setup_.cohort.end() && !peers.contains(name),
                  fmt::format("the roster has {} twice, or outside the round's cohort", in_quotes(name)));
    refuse_unless(
        member.peer.key.has_signed(advert_message(name, advert), advert.signature()),
        fmt::format("{} did not sign its keys for this round, cohort, model and job", in_quotes(name)));
    const std::optional<SecretKey> for_shares = agree(cipher_key_, advert.cipher_key());
    const std::optional<SecretKey> for_masks = agree(mask_key_, advert.mask_key());
    refuse_unless(for_shares && for_masks, fmt::format("the keys of {} are unsound", in_quotes(name)));
    member.for_shares = for_shares.value();
    member.for_masks = for_masks.value();
    if (name == identity_.name() && member.peer.key_digest == identity_.key.public_digest() &&
        advert.cipher_key() == public_half(cipher_key_))
      place_ = member_count();
    peers[name] = member.peer.key_digest;
    members_.push_back(std::move(member));
  }
  refuse_unless(place_ >= 0, "the roster lacks this site's own keys");
  threshold_ = threshold_of(roster);
  refuse_unless(member_count() >= threshold_, fmt::format("the roster has {}, and the sum needs {}",
                                                          format_count(member_count(), "site"), threshold_));
  peers.erase(identity_.name());
  const bool had_pins = !setup_.gate.pins().all().empty();
  const KeyDigests fresh = setup_.gate.pins().meet(peers);
  if (fresh.empty()) return;
  setup_.gate.audit().add("pinned", {{"keys", fresh}});
  std::vector<std::string> names;
  names.reserve(fresh.size());
  for (const auto& [name, digest] : fresh) names.push_back(name);
  const std::string text = fmt::format("pinned the keys of {}; `covey pins` shows them", first_few(names));
  had_pins ? log::warning(text) : log::note(text);
}

SecretKey Masker::sealing_key(int sender, int receiver) const {
  return derive_key(
      members_[sender == place_ ? receiver : sender].for_shares,
      digest_of_all({"shares", roster_digest_, std::to_string(sender), std::to_string(receiver)}));
}

Masks Masker::pair_masks(const std::string& binding) const {
  Masks masks;
  for (int other = 0; other < member_count(); ++other) {
    if (other != place_) add_pair_mask(masks, members_[other].for_masks, place_, other, binding);
  }
  return masks;
}

void Masker::share(const wire::Roster& roster, wire::MaskReply& reply) {
  const std::optional<std::vector<SummandField>> fields = from_wire(roster.fields());
  refuse_unless(fields.has_value(), "the roster's fields are unsound");
  fields_ = fields.value();
  check_roster(roster);
  roster_digest_ = digest_of(roster);
  const std::vector<SecretShare> of_key = share_secret(mask_key_, member_count(), threshold_);
  const std::vector<SecretShare> of_seed = share_secret(own_seed_, member_count(), threshold_);
  const SecretKey for_tag = new_secret_key();
  for (int other = 0; other < member_count(); ++other) {
    const SealedShares own{of_key[other], of_seed[other], for_tag};
    reply.add_shares(seal(sealing_key(place_, other), bytes_of(std::span(&own, 1))));
  }
}

// That each opens shows that its site is alive, and has this same roster.
void Masker::open_shares(const wire::Shares& shares, wire::MaskReply& reply) {
  refuse_unless(shares.sealed_size() == member_count(), "some sites' shares are held back");
  for (int other = 0; other < member_count(); ++other) {
    const std::string opened = unseal(sealing_key(other, place_), shares.sealed(other)).value_or("");
    refuse_unless(
        opened.size() == sizeof(SealedShares),
        fmt::format("the shares of {} are not for this roster", in_quotes(members_[other].peer.name)));
    std::memcpy(static_cast<void*>(&members_[other].shares), opened.data(), opened.size());
    std::ranges::transform(tag_key_, members_[other].shares.for_tag, tag_key_.begin(), std::bit_xor());
  }
  const Contribution& own = setup_.contribution;
  RingWords sizes = own.sizes(member_count()).words(tag_key_);
  pair_masks(digest_of_all({"sizes", roster_digest_})).apply(sizes, RoughSizes::wide_words(own.part_count()));
  reply.set_sizes(bytes_of(std::span(sizes)));
}

StoredTensors Masker::mask(const wire::Sizes& sizes, const Descriptor& file, wire::MaskReply& reply) {
  const Contribution& own = setup_.contribution;
  const RingWords words = values_in<uint32_t>(sizes.sum());
  // In too fine a unit, the larger updates would wrap round to nothing; in too coarse a one, the smaller
  // would.
  refuse_unless(std::ssize(words) == RoughSizes::word_count(own.part_count()) &&
                    RoughSizes::is_true_sum(words, own.part_count(), tag_key_, member_count()),
                "the sum of sizes is not that of the roster's sites");
  const RoughSizes sum = RoughSizes::of_sum(words, own.part_count());

  reply.set_suspicion(own.suspicion(setup_.server, sum));
  if (!reply.suspicion().empty()) return {};
  refuse_unless(setup_.lists.record_state(setup_.sum, setup_.last_counted),
                fmt::format("it has already masked {} from another state", setup_.sum));
  Masks masks = pair_masks(binding_);
  masks.add(own_seed_, false);
  int64_t written = 0;
  own.for_each_piece(fields_, sum, member_count(), [&](std::span<uint32_t> piece) {
    masks.apply(piece, written == 0 ? wide_words_of(fields_) : 0);
    write_at(file.get(), written * int64_t{sizeof(uint32_t)}, std::as_bytes(piece), "hold the masked update");
    written += std::ssize(piece);
  });
  return {file.get(), {masked_tensor(written)}};
}

void Masker::sign(const wire::Survivors& survivors, wire::MaskReply& reply) {
  std::vector<std::string> names;
  for (int earlier = -1; const int place : survivors.places()) {
    refuse_unless(place > std::exchange(earlier, place) && place < member_count(),
                  "the survivors are out of order");
    members_[place].has_survived = true;
    names.push_back(members_[place].peer.name);
  }
  const int needed = signers_needed();
  refuse_unless(members_[place_].has_survived, "the survivors leave this site out");
  refuse_unless(std::ssize(names) >= needed, fmt::format("the survivors are {}, and the sum needs {}",
                                                         format_count(std::ssize(names), "site"), needed));
  std::ranges::sort(names);
  refuse_unless(setup_.lists.record(setup_.sum, names, !setup_.is_private),
                fmt::format("it has already signed a list of survivors for {}", setup_.sum));
  survivor_names_ = std::move(names);
  const std::span places(survivors.places().data(), survivors.places().size());
  survivors_message_ = digest_of_all({"Covey's survivors of a masked sum", binding_, bytes_of(places)});
  reply.set_signature(identity_.key.sign(survivors_message_));
}

void Masker::reveal(const wire::Consent& consent, wire::MaskReply& reply) const {
  int signers = 0;
  for (int other = 0;
       other < std::min(member_count(), consent.signatures_size()) && signers < signers_needed(); ++other) {
    const Member& member = members_[other];
    if (member.has_survived && member.peer.key.has_signed(survivors_message_, consent.signatures(other)))
      ++signers;
  }
  refuse_unless(signers >= signers_needed(),
                fmt::format("only {} of the {} needed have signed the same survivors", signers,
                            format_count(signers_needed(), "site")));
  // Both secrets of one site would unmask its update.
  for (const Member& member : members_)
    reply.add_shares(bytes_of(std::span<const uint64_t>(member.has_survived ? member.shares.of_own_seed
                                                                            : member.shares.of_mask_key)));
}

wire::MaskReply Masker::follow(const wire::MaskOrder& order, const Descriptor& file, StoredTensors& words) {
  ensure(expects(order), "the steps of a masked sum come in order");
  // A step that fails is the attempt's last.
  next_step_ = wire::MaskOrder::kOpening;
  wire::MaskReply reply;
  if (order.has_roster()) {
    share(order.roster(), reply);
    next_step_ = wire::MaskOrder::kShares;
  } else if (order.has_shares()) {
    open_shares(order.shares(), reply);
    next_step_ = wire::MaskOrder::kSizes;
  } else if (order.has_sizes()) {
    binding_ = binding_of(roster_digest_, order.sizes());
    words = mask(order.sizes(), file, reply);
    if (reply.suspicion().empty()) next_step_ = wire::MaskOrder::kSurvivors;
  } else if (order.has_survivors()) {
    sign(order.survivors(), reply);
    next_step_ = wire::MaskOrder::kConsent;
  } else if (order.has_consent()) {
    reveal(order.consent(), reply);
  }
  return reply;
}

}  // namespace covey::net
