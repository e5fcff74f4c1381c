#include "net/server/masked_sum.h"

#include <cstring>
#include <numeric>
#include <thread>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/differences.h"
#include "federation/round.h"
#include "federation/screening.h"
#include "federation/secure/choice.h"
#include "net/pki/digest.h"
#include "net/secure/terms_of_sum.h"
#include "net/transport/chunks.h"
#include "net/transport/wire.h"

namespace covey::net {
namespace {

// For the last signatures, once there are enough. Each is one more site that can unmask.
constexpr double kSigningGraceSeconds = 2;

bool is_sound(const wire::MaskReply& opened) {
  const wire::Advert& advert = opened.advert();
  return advert.cipher_key().size() == kExchangeKeyBytes && advert.mask_key().size() == kExchangeKeyBytes &&
         advert.chain().size() + advert.signature().size() <= 3500 && from_wire(opened.fields());
}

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

Divergence implausible_sum(const Task& task, const std::string& sign) {
  return {kExitFailed, fmt::format("the masked sum of {} is implausible: {}", task.describe(), sign),
          "a site has broken the protocol or lied, and the masks hide which; the model is still that of the "
          "round "
          "before: compare the sites' own logs, and go on with --resume"};
}

class MaskedSummer::Attempts {
 public:
  Attempts(MaskedSummer& summer, const SiteRequest& request)
      : summer_(summer), job_(summer.job_), request_(request), trains_(request.round != nullptr) {}

  SiteSum run() {
    while (open() && !(share() && sum_sizes() && upload() && confirm() && unmask())) give_up_attempt();
    summer_.gatherer_.post(nullptr);
    for (const int site : request_.sites) {
      ClientReport& report = result_.reports.emplace_back(reports_.at(site));
      if (report.fault.empty() && !result_.why_none.empty()) report.fault = "the round has no sum";
    }
    return std::move(result_);
  }

 private:
  // Replies by place in the roster.
  using Replies = std::map<int, wire::MaskReply>;

  int part_count() const { return static_cast<int>(request_.tensors.size()) * (1 + request_.side_sums); }
  int roster_size() const { return static_cast<int>(members_.size()); }
  bool is_private() const { return trains_ && job_.privacy; }

  // The fewest that a sum may have.
  int needed_in_sum() const {
    const int stated = request_.task.needs_quorum() ? job_.round.quorum.value_or(roster_size()) : 0;
    return !signed_.empty() ? roster_size() : std::min(std::max(threshold_, stated), roster_size());
  }

  void drop(int site, const std::string& fault, bool is_for_good) {
    ClientReport& report = reports_.at(site);
    report.fault = fault;
    report.remedy = kSiteLogHint;
    summer_.gatherer_.tell_of_drop(request_.task, report);
    if (is_for_good) excluded_.insert(site);
  }

  Task opening_task(const std::vector<int>& sites) const {
    wire::MaskOrder order;
    wire::Opening& opening = *order.mutable_opening();
    for (const int site : sites) opening.add_cohort(job_.clients.name(site));
    for (const TensorInfo& tensor : request_.tensors) opening.add_tensors(tensor.name);
    for (const std::string& name : request_.statistics) opening.add_statistics(name);
    if (trains_) {
      opening.set_clip(request_.round->update_clip);
      opening.set_noise(request_.round->update_noise);
      opening.set_count_noise(request_.round->count_noise);
    }
    Task task = request_.task;
    task.masking = order.SerializeAsString();
    task.serial = random_id();
    return task;
  }

  // Has the sites do the work, and show their keys. False if there can be no sum.
  bool open() {
    std::vector<int> sites = request_.sites;
    std::erase_if(sites, [&](int site) { return excluded_.contains(site); });
    std::map<int, wire::MaskReply> opened;
    const std::shared_ptr<PendingTask> pending = request_.pend(opening_task(sites), sites);
    summer_.gatherer_.post(pending);
    summer_.gatherer_.gather(*pending, sites, [&](Answer& answer) {
      const int site = answer.report.client;
      reports_[site] = {.client = site,
                        .examples = answer.report.examples,
                        .train = {},
                        .fault = answer.report.fault,
                        .remedy = answer.report.remedy,
                        .placement = answer.report.placement};
      if (!answer.report.fault.empty()) return;

      if (wire::MaskReply reply; reply.ParseFromString(answer.masking) && is_sound(reply)) {
        opened[site] = std::move(reply);
      } else {
        drop(site, "sent no sound keys", true);
      }
    });
    // Each that leaves may take the roster below another's minimum.
    for (size_t before = 0; before != opened.size();) {
      before = opened.size();
      std::erase_if(opened, [&](const auto& entry) {
        const int wanted = entry.second.advert().min_sites();
        const bool leaves = wanted > std::max<int>(kFewestMasked, static_cast<int>(before));
        if (leaves) drop(entry.first, fmt::format("joins no sum of fewer than {} sites", wanted), false);
        return leaves;
      });
    }
    if (!keep_to_signed_list(opened)) return false;
    if (std::ssize(opened) < kFewestMasked) return lack_sites(opened.size());
    make_roster(opened);
    return true;
  }

  // An earlier attempt, perhaps by a server that has since died, has fixed who can be in this sum.
  bool keep_to_signed_list(std::map<int, wire::MaskReply>& opened) {
    signed_.clear();
    const auto first =
        std::ranges::find_if(opened, [](const auto& entry) { return entry.second.signed_before_size() > 0; });
    if (first == opened.end()) return true;
    signed_.insert(first->second.signed_before().begin(), first->second.signed_before().end());
    std::set<std::string> absent = signed_;
    for (const auto& [site, reply] : opened) absent.erase(job_.clients.name(site));
    if (is_private()) {
      result_.why_none = "its sum may have been seen, and other noise would spend privacy twice";
    } else if (!absent.empty()) {
      result_.why_none =
          fmt::format("its survivors were signed earlier, and a sum without {} could give that away",
                      first_few({absent.begin(), absent.end()}));
    }
    if (!result_.why_none.empty()) return false;
    std::erase_if(opened, [&](const auto& entry) {
      const bool is_outside = !signed_.contains(job_.clients.name(entry.first));
      if (is_outside) drop(entry.first, "is not among the survivors that were signed earlier", false);
      return is_outside;
    });
    return true;
  }

  // The same cohort would be drawn on resuming, though the next may well be whole. The accountant of a
  // private run does not allow for that.
  bool is_only_short_of_departed(size_t left) const {
    const auto is_shut_out = [&](int site) { return summer_.gatherer_.sites().presence(site).is_shut_out; };
    int remaining = 0;
    for (int site = 0; site < job_.clients.count; ++site) remaining += is_shut_out(site) ? 0 : 1;
    return !job_.privacy && remaining >= kFewestMasked &&
           static_cast<int64_t>(left) + std::ranges::count_if(request_.sites, is_shut_out) ==
               std::ssize(request_.sites);
  }

  bool lack_sites(size_t left) {
    const auto faulty =
        std::ranges::find_if(reports_, [](const auto& entry) { return !entry.second.fault.empty(); });
    result_.why_none = fmt::format(
        "{} can be in its masked sum, which needs {}",
        left == 0 ? "no site" : "only " + format_count(static_cast<int64_t>(left), "site"), kFewestMasked);
    if (faulty != reports_.end()) {
      result_.why_none += fmt::format(" (client {}: {})",
                                      is_private() ? "unnamed" : in_quotes(job_.clients.name(faulty->first)),
                                      faulty->second.fault);
    }
    if (!trains_ || is_only_short_of_departed(left)) return false;
    const std::string remedy = faulty == reports_.end() ? "" : faulty->second.remedy;
    throw Divergence(kExitFailed, fmt::format("in {}, {}", request_.task.describe(), result_.why_none),
                     remedy.empty() ? lower_learning_rate_hint(job_) : remedy);
  }

  void make_roster(const std::map<int, wire::MaskReply>& opened) {
    members_.clear();
    roster_.Clear();
    fields_.clear();
    result_.own_scores.clear();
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

  // Asks those that are still in `places_`, and leaves there the ones whose reply `accepts` takes.
  struct Step {
    wire::MaskOrder order;
    int needed = 0;
    double grace = 0;
    std::map<int, PendingTask::OwnPart> own_parts = {};
    std::vector<TensorInfo> expected = {};
  };
  Replies ask(Step step,
              const std::function<bool(int place, const wire::MaskReply&, const Answer&)>& accepts) {
    std::vector<int> sites(places_.size());
    std::ranges::transform(places_, sites.begin(), [&](int place) { return members_[place]; });
    Task task{Task::Kind::Mask, request_.task.round, 0, 0, chunk_bytes_for(sites.size())};
    task.masking = step.order.SerializeAsString();
    task.serial = random_id();
    std::shared_ptr<Spool>& spool = summer_.spool_;
    if (const int64_t bytes = packed_size(step.expected); !spool || spool->slot_bytes() < bytes)
      spool = std::make_shared<Spool>(summer_.folder_, bytes + bytes / 64);
    const auto pending =
        std::make_shared<PendingTask>(task, sites, RoundSpec{step.needed, step.grace, job_.round.deadline},
                                      StoredTensors(), spool, std::move(step.own_parts), step.expected);
    summer_.gatherer_.post(pending);
    Replies replies;
    auto place = places_.begin();
    summer_.gatherer_.gather(*pending, sites, [&](Answer& answer) {
      const int own = *place++;
      wire::MaskReply reply;
      if (!answer.report.fault.empty()) {
        // One that has answered with a fault would do so again.
        missed_[members_[own]] = {answer.report.fault, !answer.is_missing};
      } else if (!reply.ParseFromString(answer.masking) ||
                 (!reply.is_lost() && !accepts(own, reply, answer))) {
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

  bool share() {
    missed_.clear();
    Step step{{}, needed_in_sum(), job_.round.grace};
    *step.order.mutable_roster() = roster_;
    sealed_ =
        ask(std::move(step), [&](int /*place*/, const wire::MaskReply& reply, const Answer& /*answer*/) {
          return are_all_of_size(reply.shares(), roster_size(), kSealedShareBytes);
        });
    return std::ssize(places_) == roster_size();
  }

  // The sizes have no masks but the pairs', so every site must answer.
  bool sum_sizes() {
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

  void add_upload(const StoredTensors& stored) {
    RingWords piece;
    const int64_t wide_words = wide_words_of(fields_);
    for_each_piece(stored.tensors.front(), [&](int64_t first, int64_t count) {
      piece.resize(count);
      read_part(stored, stored.tensors.front(), first * int64_t{sizeof(uint32_t)},
                std::as_writable_bytes(std::span(piece)));
      add_words(std::span(summer_.words_).subspan(first, count), piece, wide_words - first, false);
    });
  }

  bool upload() {
    int64_t words = head_words_of(fields_);
    for (const TensorInfo& tensor : request_.tensors)
      words += element_count(tensor.shape) * (1 + request_.side_sums);
    summer_.words_.assign(words, 0);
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

  bool confirm() {
    // Scores and findings come with the signatures, and are worth waiting for.
    const int needed = is_private() ? roster_size() : threshold_;
    Step step{{}, needed, trains_ ? std::min(job_.round.grace, kSigningGraceSeconds) : job_.round.grace};
    step.order.mutable_survivors()->mutable_places()->Assign(survivors_.begin(), survivors_.end());
    signatures_ = ask(std::move(step), [&](int place, const wire::MaskReply& reply, const Answer& answer) {
      if (reply.signature().empty() || reply.signature().size() > 1024 || reply.scores_size() > 4000)
        return false;
      result_.own_scores[members_[place]] = scores_in(reply);
      result_.findings[members_[place]] = answer.findings;
      return true;
    });
    return std::ssize(places_) >= needed;
  }

  bool unmask() {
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
    const std::span<const uint32_t> words = summer_.words_;
    if (std::ranges::count(words.first(kWordsInWide), 0U) < kWordsInWide)
      throw implausible_sum(request_.task, "the masks do not cancel");
    result_.summands = summands_in(words, fields_);
    if (!is_plausible(result_.summands, roster_size()))
      throw implausible_sum(request_.task, "a count is impossible");
    const int64_t head = head_words_of(fields_);
    result_.parts = {reinterpret_cast<const int32_t*>(words.data()) + head, words.size() - head};
    for (int place = 0; place < roster_size(); ++place) {
      if (!std::ranges::binary_search(survivors_, place))
        drop(members_[place], missed_.at(members_[place]).fault, false);
    }
    return true;
  }

  void remove_masks(const Replies& opened) {
    const ShareJoiner joiner(places_);
    const std::string binding = binding_of(digest_of(roster_), sizes_);
    for (int place = 0; place < roster_size(); ++place) {
      std::vector<SecretShare> shares(places_.size());
      for (size_t holder = 0; holder < shares.size(); ++holder)
        std::memcpy(&shares[holder], opened.at(places_[holder]).shares(place).data(), sizeof(SecretShare));
      const SecretKey secret = joiner.join(shares);
      if (std::ranges::binary_search(survivors_, place)) {
        masks_.add(secret, true);
        continue;
      }
      // What it would have added cancels what the survivors did.
      for (const int other : survivors_) {
        const SecretKey agreed = agree(secret, roster_.adverts(other).mask_key()).value_or(SecretKey());
        add_pair_mask(masks_, agreed, place, other, binding);
      }
    }
    masks_.apply(summer_.words_, wide_words_of(fields_));
  }

  void give_up_attempt() {
    std::vector<int> missing;
    for (const auto& [site, miss] : missed_) missing.push_back(site);
    const int left = roster_size() - static_cast<int>(missing.size());
    if (watch_.seconds() > job_.round.deadline && request_.task.needs_quorum())
      throw summer_.gatherer_.no_quorum(request_.task, left, needed_in_sum(), missing);
    log::note(fmt::format("{}: masking again, having lost {}", request_.task.describe(),
                          summer_.gatherer_.describe(missing)));
    // A site that is needed gets another chance. One that is not may not hold up the rest twice.
    const bool are_needed = request_.task.needs_quorum() &&
                            left < std::max(kFewestMasked, job_.round.quorum.value_or(roster_size()));
    for (const auto& [site, miss] : missed_) {
      if (miss.is_final || (++misses_[site] > 1 && !are_needed)) drop(site, miss.fault, true);
    }
    // Each attempt costs every site a download.
    if (++failures_ < 3) return;
    for (const Stopwatch pause; pause.seconds() < std::min(std::exp2(failures_ - 3), 60.0);
         summer_.gatherer_.sites().check())
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  struct Miss {
    std::string fault;
    bool is_final = false;
  };

  MaskedSummer& summer_;
  const Job& job_;
  const SiteRequest& request_;
  const bool trains_;
  const Stopwatch watch_;
  SiteSum result_;
  std::map<int, ClientReport> reports_;
  std::set<int> excluded_;
  std::map<int, int> misses_;
  int failures_ = 0;

  // Of the attempt in hand.
  std::set<std::string> signed_;
  std::vector<int> members_;  // the sites of the roster
  wire::Roster roster_;
  std::vector<SummandField> fields_;
  int threshold_ = 0;
  std::vector<int> places_;  // of those that have answered every step so far
  std::map<int, Miss> missed_;
  Replies sealed_;
  wire::Sizes sizes_;
  std::vector<int> survivors_;
  Replies signatures_;
  Masks masks_;
};

SiteSum MaskedSummer::sum(const SiteRequest& request) {
  return Attempts(*this, request).run();
}

}  // namespace covey::net
