#include "net/server/masked_sum.h"

#include <thread>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/round.h"
#include "federation/secure/choice.h"
#include "net/secure/terms_of_sum.h"
#include "net/server/masked_attempt.h"
#include "net/transport/wire.h"

namespace covey::net {
namespace {

// An advert goes to every site, a thousand of them in one message.
constexpr size_t kLongestCredentials = 3500;

bool is_sound(const wire::MaskReply& opened) {
  const wire::Advert& advert = opened.advert();
  return advert.cipher_key().size() == kExchangeKeyBytes && advert.mask_key().size() == kExchangeKeyBytes &&
         advert.chain().size() + advert.signature().size() <= kLongestCredentials &&
         from_wire(opened.fields());
}

}  // namespace

Divergence implausible_sum(const Task& task, const std::string& sign) {
  return {kExitFailed, fmt::format("the masked sum of {} is implausible: {}", task.describe(), sign),
          "a site has broken the protocol or lied, and the masks hide which; the model is still that of the "
          "round before: compare the sites' own logs, and go on with --resume"};
}

class MaskedSummer::Attempts {
 public:
  Attempts(MaskedSummer& summer, const SiteRequest& request)
      : summer_(summer), job_(summer.job_), request_(request), trains_(request.round != nullptr) {}

  SiteSum run() {
    for (Opened opened; open(opened); opened = {}) {
      MaskedAttempt attempt(job_, summer_.gatherer_, request_, summer_.buffers_, opened.keys,
                            !opened.signed_before.empty());
      if (std::optional<SiteSum> sum = attempt.run()) {
        result_ = std::move(*sum);
        for (const auto& [site, miss] : attempt.missed()) drop(site, miss.fault, false);
        break;
      }
      give_up(attempt);
    }
    summer_.gatherer_.post(nullptr);
    for (const int site : request_.sites) {
      ClientReport& report = result_.reports.emplace_back(reports_.at(site));
      if (report.fault.empty() && !result_.why_none.empty()) report.fault = "the round has no sum";
    }
    return std::move(result_);
  }

 private:
  struct Opened {
    std::map<int, wire::MaskReply> keys;  // by site
    std::set<std::string> signed_before;
  };

  bool is_private() const { return trains_ && job_.privacy; }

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
  bool open(Opened& opened) {
    std::vector<int> sites = request_.sites;
    std::erase_if(sites, [&](int site) { return excluded_.contains(site); });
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
        opened.keys[site] = std::move(reply);
      } else {
        drop(site, "sent no sound keys", true);
      }
    });
    // Each that leaves may take the roster below another's minimum.
    for (size_t before = 0; before != opened.keys.size();) {
      before = opened.keys.size();
      std::erase_if(opened.keys, [&](const auto& entry) {
        const int wanted = entry.second.advert().min_sites();
        const bool leaves = wanted > std::max<int>(kFewestMasked, static_cast<int>(before));
        if (leaves) drop(entry.first, fmt::format("joins no sum of fewer than {} sites", wanted), false);
        return leaves;
      });
    }
    if (!keep_to_signed_list(opened)) return false;
    return std::ssize(opened.keys) >= kFewestMasked || lack_sites(opened.keys.size());
  }

  // An earlier attempt, perhaps by a server that has since died, has fixed who can be in this sum.
  bool keep_to_signed_list(Opened& opened) {
    const auto first = std::ranges::find_if(
        opened.keys, [](const auto& entry) { return entry.second.signed_before_size() > 0; });
    if (first == opened.keys.end()) return true;
    opened.signed_before.insert(first->second.signed_before().begin(), first->second.signed_before().end());
    std::set<std::string> absent = opened.signed_before;
    for (const auto& [site, reply] : opened.keys) absent.erase(job_.clients.name(site));
    if (is_private()) {
      result_.why_none = "its sum may have been seen, and other noise would spend privacy twice";
    } else if (!absent.empty()) {
      result_.why_none =
          fmt::format("its survivors were signed earlier, and a sum without {} could give that away",
                      first_few({absent.begin(), absent.end()}));
    }
    if (!result_.why_none.empty()) return false;
    std::erase_if(opened.keys, [&](const auto& entry) {
      const bool is_outside = !opened.signed_before.contains(job_.clients.name(entry.first));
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

  void give_up(const MaskedAttempt& attempt) {
    std::vector<int> missing;
    for (const auto& [site, miss] : attempt.missed()) missing.push_back(site);
    const int left = attempt.roster_size() - static_cast<int>(missing.size());
    if (watch_.seconds() > job_.round.deadline && request_.task.needs_quorum())
      throw summer_.gatherer_.no_quorum(request_.task, left, attempt.needed_in_sum(), missing);
    log::note(fmt::format("{}: masking again, having lost {}", request_.task.describe(),
                          summer_.gatherer_.describe(missing)));
    // A site that is needed gets another chance. One that is not may not hold up the rest twice.
    const bool are_needed = request_.task.needs_quorum() && left < std::max(kFewestMasked, attempt.quorum());
    for (const auto& [site, miss] : attempt.missed()) {
      if (miss.is_final || (++misses_[site] > 1 && !are_needed)) drop(site, miss.fault, true);
    }
    // Each attempt costs every site a download.
    if (++failures_ < 3) return;
    for (const Stopwatch pause; pause.seconds() < std::min(std::exp2(failures_ - 3), 60.0);
         summer_.gatherer_.sites().check())
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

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
};

SiteSum MaskedSummer::sum(const SiteRequest& request) {
  return Attempts(*this, request).run();
}

}  // namespace covey::net
