#include "net/gate/kept_jobs.h"

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "net/pki/digest.h"
#include "net/secure/crypto.h"
#include "net/stored_json.h"

namespace covey::net {
namespace {

// All of a plan but its settings, and what differs between sites or changes nothing that they do.
Json terms_of(const Plan& plan) {
  const Sharing& sharing = plan.sharing;
  return {{"run", plan.run},
          {"clients", plan.membership.clients},
          {"outputs", plan.outputs},
          {"has_init", plan.has_init},
          {"states_evaluation", plan.states_evaluation},
          {"server", plan.server},
          {"masked", sharing.is_masked},
          {"sites", sharing.sites},
          {"weighs_by_examples", sharing.weighs_by_examples},
          {"screens", sharing.screens},
          {"noise_multiplier", sharing.noise_multiplier},
          {"clip", sharing.clip},
          {"only_statistics", sharing.is_only_statistics}};
}

}  // namespace

std::string KeptJobs::id_of(const Plan& plan, const std::string& graph) {
  return in_hex(digest_of_all({json_text(terms_of(plan)), plan.settings, graph}));
}

std::string KeptJobs::keep(const Plan& plan, const std::string& graph, const std::string& description) const {
  std::string id = id_of(plan, graph);
  const Path folder = folder_of(id);
  make_folder(folder);
  if (!std::filesystem::exists(folder / "terms.json")) {
    write_atomically(folder / "job.yaml", plan.settings + "\n");
    if (!graph.empty()) write_atomically(folder / "model.pt2", graph);
    write_stored(folder / "terms.json", terms_of(plan));
  }
  // It also tells of the site's own file, which may have changed.
  write_atomically(folder / "description.txt", description);
  return id;
}

KeptJobs::Verdict KeptJobs::verdict_on(const std::string& id) const {
  const Path file = folder_of(id) / "verdict.json";
  Verdict verdict = Verdict::None;
  if (!std::filesystem::exists(file)) return verdict;
  read_stored(file, [&](const Json& stored) {
    verdict = stored.at("approved").get<bool>() ? Verdict::Approved : Verdict::Denied;
  });
  return verdict;
}

void KeptJobs::decide(const std::string& id, Verdict verdict) const {
  write_stored(folder_of(id) / "verdict.json", {{"approved", verdict == Verdict::Approved}});
}

void KeptJobs::note_waiting(const std::string& id) const {
  write_atomically(folder_of(id) / "asked", "");
}

std::vector<std::string> KeptJobs::ids() const {
  std::vector<std::string> found;
  std::error_code absent;
  for (const Path& folder : std::filesystem::directory_iterator(folder_, absent)) {
    if (std::filesystem::exists(folder / "description.txt")) found.push_back(folder.filename());
  }
  std::ranges::sort(found);
  return found;
}

std::vector<std::string> KeptJobs::waiting() const {
  std::vector<std::string> found = ids();
  std::erase_if(found, [&](const std::string& id) {
    return !std::filesystem::exists(folder_of(id) / "asked") || verdict_on(id) != Verdict::None;
  });
  return found;
}

KeptJobs::Verdict KeptJobs::verdict_on_run(const std::string& run) const {
  std::set<Verdict> verdicts{Verdict::None};
  for (const std::string& id : ids()) {
    read_stored(folder_of(id) / "terms.json", [&](const Json& terms) {
      if (terms.at("run") == run) verdicts.insert(verdict_on(id));
    });
  }
  return *verdicts.rbegin();
}

std::string KeptJobs::find(const std::string& start) const {
  std::vector<std::string> found = ids();
  const std::string typed = lower_case(trimmed(start));
  std::erase_if(found, [&](const std::string& id) { return typed.empty() || !id.starts_with(typed); });
  if (found.size() == 1) return found.front();
  throw bad_input(
      fmt::format("{} of this site has an id that begins with {}",
                  found.empty() ? "no job" : "more than one job", in_quotes(start)),
      found.empty() ? "leave the id out, to see the jobs that wait" : "give more of it: " + join(found));
}

std::string KeptJobs::description_of(const std::string& id) const {
  return read_file(folder_of(id) / "description.txt", 16 * kMiB);
}

}  // namespace covey::net
