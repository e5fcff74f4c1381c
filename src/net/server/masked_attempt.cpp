#include "net/server/masked_attempt.h"

#include <cstring>
#include <numeric>

#include "federation/differences.h"
#include "federation/screening.h"
#include "net/pki/digest.h"
#include "net/secure/terms_of_sum.h"
#include "net/transport/chunks.h"
#include "net/transport/wire.h"

namespace covey::net {
namespace {

// For the last signatures, once there are enough. Each is one more site that can unmask.
constexpr double kSigningGraceSeconds = 2;

constexpr size_t kLongestSignature = 1024;  // RSA's, at 8,192 bits
constexpr int kMostOwnScores = 4000;

bool are_all_of_size(const google::protobuf::RepeatedPtrField<std::string>& parts, int count, size_t bytes) {
  return parts.size() == count &&
         std::ranges::all_of(parts, [&](const auto& part) { return part.size() == bytes; });
}

OwnScores scores_in(const wire::MaskReply& opened) {
  OwnScores scores;
  for (const wire::OwnScore& score : opened.scores()) {
    if (std::isfinite(score.value()))
      (score.is_of_validation() ? scores.validation : scores.test)[foreign_text(score.metric(), 200)] =
          score.value();
  }
  return scores;
}

}  // namespace

MaskedAttempt::MaskedAttempt(const Job& job, Gatherer& gatherer, const SiteRequest& request,
                             SumBuffers& buffers, const std::map<int, wire::MaskReply>& opened,
                             bool needs_all)
    : job_(job), gatherer_(gatherer), request_(request), buffers_(buffers), needs_all_(needs_all) {
  std::set<std::string> named;
  for (const auto& [site, reply] : opened) {
    members_.push_back(site);
    *roster_.add_adverts() = reply.advert();
    // A list of another length than the first site's has no sum with it.
    for (const wire::Field& field : reply.fields()) {
      if (named.insert(field.name()).second) *roster_.add_fields() = field;
    }
  }
  const std::optional<std::vector<SummandField>> fields = from_wire(roster_.fields());
  if (!fields) throw implausible_sum(request_.task, "the sites name too many metrics between them");
  fields_ = *fields;
  threshold_ = threshold_of(roster_);
  places_.resize(members_.size());
  std::iota(places_.begin(), places_.end(), 0);
}

std::optional<SiteSum> MaskedAttempt::run() {
  if (share() && sum_sizes() && upload() && confirm() && unmask()) return std::move(result_);
  return std::nullopt;
}

MaskedAttempt::Replies MaskedAttempt::ask(
    Step step, const std::function<bool(int place, const wire::MaskReply&, const Answer&)>& accepts) {
  std::vector<int> sites(places_.size());
  std::ranges::transform(places_, sites.begin(), [&](int place) { return members_[place]; });
  Task task{Task::Kind::Mask, request_.task.round, 0, 0, chunk_bytes_for(sites.size())};
  task.masking = step.order.SerializeAsString();
  task.serial = random_id();
  std::shared_ptr<Spool>& spool = buffers_.spool;
  if (const int64_t bytes = packed_size(step.expected); !spool || spool->slot_bytes() < bytes)
    spool = std::make_shared<Spool>(buffers_.folder, bytes + bytes / 64);
  const auto pending =
      std::make_shared<PendingTask>(task, sites, RoundSpec{step.needed, step.grace, job_.round.deadline},
                                    StoredTensors(), spool, std::move(step.own_parts), step.expected);
  gatherer_.post(pending);
  Replies replies;
  auto place = places_.begin();
  gatherer_.gather(*pending, sites, [&](Answer& answer) {
    const int own = *place++;
    wire::MaskReply reply;
    if (!answer.report.fault.empty()) {
      // One that has answered with a fault would do so again.
      missed_[members_[own]] = {answer.report.fault, !answer.is_missing};
    } else if (!reply.ParseFromString(answer.masking) || (!reply.is_lost() && !accepts(own, reply, answer))) {
      missed_[members_[own]] = {"broke the protocol of a masked sum", true};
    } else if (reply.is_lost()) {
      missed_[members_[own]] = {"was started again during the masked sum", false};
    } else {
      replies[own] = std::move(reply);
    }
  });
  std::erase_if(places_, [&](int each) { return !replies.contains(each); });
  return replies;
}

bool MaskedAttempt::share() {
  Step step{{}, needed_in_sum(), job_.round.grace};
  *step.order.mutable_roster() = roster_;
  sealed_ = ask(std::move(step), [&](int /*place*/, const wire::MaskReply& reply, const Answer& /*answer*/) {
    return are_all_of_size(reply.shares(), roster_size(), kSealedShareBytes);
  });
  return std::ssize(places_) == roster_size();
}

// The sizes have no masks but the pairs', so every site must answer.
bool MaskedAttempt::sum_sizes() {
  Step step{{}, needed_in_sum(), job_.round.grace};
  step.order.mutable_shares();
  for (int receiver = 0; receiver < roster_size(); ++receiver) {
    wire::MaskOrder own;
    for (const auto& [sender, reply] : sealed_) own.mutable_shares()->add_sealed(reply.shares(receiver));
    step.own_parts[members_[receiver]].masking = own.SerializeAsString();
  }
  sealed_.clear();
  RingWords sum(RoughSizes::word_count(part_count()));
  ask(std::move(step), [&](int /*place*/, const wire::MaskReply& reply, const Answer& /*answer*/) {
    if (reply.sizes().size() != sum.size() * sizeof(uint32_t)) return false;
    add_words(sum, values_in<uint32_t>(reply.sizes()), RoughSizes::wide_words(part_count()), false);
    return true;
  });
  sizes_.set_sum(bytes_of(std::span(sum)));
  result_.sizes = RoughSizes::of_sum(sum, part_count());
  return std::ssize(places_) == roster_size();
}

void MaskedAttempt::add_upload(const StoredTensors& stored) {
  RingWords piece;
  const int64_t wide_words = wide_words_of(fields_);
  for_each_piece(stored.tensors.front(), [&](int64_t first, int64_t count) {
    piece.resize(count);
    read_part(stored, stored.tensors.front(), first * int64_t{sizeof(uint32_t)},
              std::as_writable_bytes(std::span(piece)));
    add_words(std::span(buffers_.words).subspan(first, count), piece, wide_words - first, false);
  });
}

bool MaskedAttempt::upload() {
  int64_t words = head_words_of(fields_);
  for (const TensorInfo& tensor : request_.tensors)
    words += element_count(tensor.shape) * (1 + request_.side_sums);
  buffers_.words.assign(words, 0);
  Step step{{}, needed_in_sum(), job_.round.grace, {}, {masked_tensor(words)}};
  *step.order.mutable_sizes() = sizes_;
  ask(std::move(step), [&](int place, const wire::MaskReply& reply, const Answer& answer) {
    if (!reply.suspicion().empty())
      throw stopped_for_suspect(request_.task.round, job_.clients.name(members_[place]),
                                foreign_text(reply.suspicion()));
    if (!answer.stored.tensors.empty()) add_upload(answer.stored);
    return !answer.stored.tensors.empty();
  });
  survivors_ = places_;
  return std::ssize(survivors_) >= needed_in_sum();
}

bool MaskedAttempt::confirm() {
  // Scores and findings come with the signatures, and are worth waiting for.
  const int needed = trains() && job_.privacy ? roster_size() : threshold_;
  Step step{{}, needed, trains() ? std::min(job_.round.grace, kSigningGraceSeconds) : job_.round.grace};
  step.order.mutable_survivors()->mutable_places()->Assign(survivors_.begin(), survivors_.end());
  signatures_ = ask(std::move(step), [&](int place, const wire::MaskReply& reply, const Answer& answer) {
    if (reply.signature().empty() || reply.signature().size() > kLongestSignature ||
        reply.scores_size() > kMostOwnScores)
      return false;
    result_.own_scores[members_[place]] = scores_in(reply);
    result_.findings[members_[place]] = answer.findings;
    return true;
  });
  return std::ssize(places_) >= needed;
}

bool MaskedAttempt::unmask() {
  Step step{{}, threshold_, 0};
  for (int place = 0; place < roster_size(); ++place)
    step.order.mutable_consent()->add_signatures(
        signatures_.contains(place) ? signatures_.at(place).signature() : "");
  const Replies opened =
      ask(std::move(step), [&](int /*place*/, const wire::MaskReply& reply, const Answer& /*answer*/) {
        return are_all_of_size(reply.shares(), roster_size(), sizeof(SecretShare));
      });
  if (std::ssize(places_) < threshold_) return false;
  places_.resize(threshold_);
  remove_masks(opened);
  const std::span<const uint32_t> words = buffers_.words;
  if (std::ranges::count(words.first(kWordsInWide), 0U) < kWordsInWide)
    throw implausible_sum(request_.task, "the masks do not cancel");
  result_.summands = summands_in(words, fields_);
  if (!is_plausible(result_.summands, roster_size()))
    throw implausible_sum(request_.task, "a count is impossible");
  const int64_t head = head_words_of(fields_);
  result_.parts = {reinterpret_cast<const int32_t*>(words.data()) + head, words.size() - head};
  // One that left after its upload is in the sum all the same.
  for (const int place : survivors_) missed_.erase(members_[place]);
  return true;
}

void MaskedAttempt::remove_masks(const Replies& opened) {
  Masks masks;
  const ShareJoiner joiner(places_);
  const std::string binding = binding_of(digest_of(roster_), sizes_);
  for (int place = 0; place < roster_size(); ++place) {
    std::vector<SecretShare> shares(places_.size());
    for (size_t holder = 0; holder < shares.size(); ++holder)
      std::memcpy(&shares[holder], opened.at(places_[holder]).shares(place).data(), sizeof(SecretShare));
    const SecretKey secret = joiner.join(shares);
    if (std::ranges::binary_search(survivors_, place)) {
      masks.add(secret, true);
      continue;
    }
    // What it would have added cancels what the survivors did.
    for (const int other : survivors_) {
      const SecretKey agreed = agree(secret, roster_.adverts(other).mask_key()).value_or(SecretKey());
      add_pair_mask(masks, agreed, place, other, binding);
    }
  }
  masks.apply(buffers_.words, wide_words_of(fields_));
}

}  // namespace covey::net
