#include "app/sites/swarm_files.h"

#include "app/load_job.h"
#include "base/environment.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "job/job_keys.h"

namespace covey {
namespace {

bool sets_site(const std::string& assignment) {
  return rules_of(site_keys(), assignment.substr(0, assignment.find('='))).swarm == InSwarm::InSiteFile;
}

const Document* find_in(const Document* map, std::initializer_list<const char*> path) {
  for (const char* key : path) map = map != nullptr ? map->find(key) : nullptr;
  return map;
}

}  // namespace

SwarmFiles read_swarm_files(const JobOptions& options, const Path& site_file,
                            const std::optional<Path>& identity) {
  JobOptions job_options = options;
  std::erase_if(job_options.overrides, sets_site);
  Document job = load_document(job_options);
  Document site = read_document(site_file);
  for (const std::string& assignment : options.overrides) {
    if (sets_site(assignment)) apply_override(site, assignment, "--set");
  }
  // Either file may say it.
  if (names_swarm_api(job) && site.find("trainer") != nullptr &&
      find_in(&site, {"trainer", "api"}) == nullptr) {
    site.set("trainer.api", Document::scalar("swarm"));
  }
  if (names_swarm_api(site) && find_in(&job, {"trainer", "api"}) == nullptr)
    job.set("trainer.api", Document::scalar("swarm"));
  if (names_swarm_api(job) != names_swarm_api(site)) {
    throw bad_input(fmt::format("only one of {} and {} is for a script under api: swarm",
                                options.file.string(), site_file.string()),
                    "such scripts train only with one another");
  }
  return {options.file, std::move(job), site_file_of(site, site_file, identity)};
}

std::string swarm_variable(const char* name, const SiteFile& site) {
  const Document* own = find_in(&site.document, {"trainer", "env", name});
  return lower_case(
      own != nullptr && own->kind == Document::Kind::Scalar ? own->text : value_of(own_environment(), name));
}

void grant_wishes(const workers::SwarmSettings& wishes, const SwarmFiles& files, Job& job) {
  Document wished = files.job;
  const auto grant = [&](const char* option, const char* section, const char* key, const std::string& value) {
    const std::string path = fmt::format("{}.{}", section, key);
    if (const Document* stated = find_in(&files.job, {section, key}); stated == nullptr) {
      Document wish = Document::scalar(value);
      wish.origin = fmt::format("the script's {}", option);
      wished.set(path, wish);
    } else if (stated->text != value) {
      log::warning(fmt::format("the job's {}, {}, overrules the script's {}", path, stated->text, option));
    }
  };
  if (wishes.quorum > job.clients.count && find_in(&files.job, {"round", "quorum"}) == nullptr) {
    throw bad_input(fmt::format("the script's minPeers is {}, and the job lists {}", *wishes.quorum,
                                format_count(job.clients.count, "peer")),
                    "lower minPeers, or list more under `clients`");
  }
  if (wishes.quorum) grant("minPeers", "round", "quorum", std::to_string(*wishes.quorum));
  if (wishes.aggregate) grant("mergeMethod", "server", "aggregate", *wishes.aggregate);
  if (wishes.weight && files.site.weight && wishes.weight != files.site.weight) {
    log::warning(
        fmt::format("the site's weight, {}, overrules the script's nodeWeightage", *files.site.weight));
  }
  job = job_of(wished, job.file, JobRole::Peer);
}

}  // namespace covey
