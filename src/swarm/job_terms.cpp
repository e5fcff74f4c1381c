#include "swarm/job_terms.h"

#include "base/text.h"
#include "job/job_keys.h"
#include "net/pki/digest.h"

namespace covey::swarm {
namespace {

// The ledger stores the key.
const Values kWordsForOpenKeys{{"round.quorum", "round.quorum or the script's minPeers"},
                               {"server.aggregate", "server.aggregate or the script's mergeMethod"},
                               {"data:columns", "the data's columns"},
                               {"data:labels", "the data's label columns"},
                               {"data:input_type", "the type of the data's inputs"}};

}  // namespace

JobTerms JobTerms::digests() const {
  JobTerms result = *this;
  for (Values* values : {&result.fixed, &result.open}) {
    for (auto& [key, value] : *values) value = net::in_hex(net::sha256(value)).substr(0, 16);
  }
  return result;
}

JobTerms terms_of(const Job& job, const RunSetup& setup, const net::DataTerms& data) {
  JobTerms terms{job.resolved.flattened(), {}};
  std::erase_if(terms.fixed,
                [](const auto& entry) { return rules_of(job_keys(), entry.first).swarm != InSwarm::Agreed; });
  if (job.model.is_imported()) terms.fixed["model"] = setup.identity.at("model");
  if (const Source& init = job.model.init; !init.file.empty()) {
    terms.fixed["init"] = init.function.empty() ? "a file with checksum " + setup.identity.at("init")
                                                : "the function " + init.function;
  }
  if (job.data.test) terms.fixed["data.test"] = "data with checksum " + setup.identity.at("data");
  if (job.scripts_own_loop()) {
    terms.fixed["trainer.api"] = "swarm";
    // The script may set these, once it has started.
    for (const char* key : {"round.quorum", "server.aggregate"}) terms.open.insert(terms.fixed.extract(key));
  }
  if (!data.columns.empty()) terms.open["data:columns"] = lower_case(join(data.columns));
  if (!data.labels.empty()) terms.open["data:labels"] = lower_case(join(data.labels));
  if (!data.input_type.empty()) terms.open["data:input_type"] = data.input_type;
  return terms;
}

Differences differences(const JobTerms& own, const JobTerms& digests) {
  const JobTerms own_digests = own.digests();
  Differences found;
  const auto report = [&](const std::string& key, const std::string& value) {
    const std::string& words = own.open.contains(key) ? kWordsForOpenKeys.at(key) : key;
    found.are_all_in_data = found.are_all_in_data && key.starts_with("data:");
    found.keys.push_back(fmt::format("{} (here {})", words, value.size() > 200 ? in_quotes(value) : value));
  };
  for (const auto& [key, digest] : own_digests.fixed) {
    if (!digests.fixed.contains(key) || digests.fixed.at(key) != digest) report(key, own.fixed.at(key));
  }
  for (const auto& [key, digest] : digests.fixed) {
    if (!own.fixed.contains(key)) report(key, "not set");
  }
  for (const auto& [key, digest] : own_digests.open) {
    if (digests.open.contains(key) && digests.open.at(key) != digest) report(key, own.open.at(key));
  }
  return found;
}

}  // namespace covey::swarm
