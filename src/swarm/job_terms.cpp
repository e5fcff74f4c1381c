#include "swarm/job_terms.h"

#include "base/text.h"
#include "net/certificates.h"

namespace covey::swarm {
namespace {

bool is_within(const std::string& key, std::initializer_list<std::string> sections) {
  return std::ranges::any_of(
      sections, [&](const std::string& section) { return key == section || key.starts_with(section + "."); });
}

// These say where things are on one machine, or serve a simulation alone.
bool is_local(const std::string& key) {
  return is_within(key, {"gpus", "init", "data.train", "data.test", "data.partition"}) ||
         (is_within(key, {"trainer"}) && !is_within(key, {"trainer.config"}));
}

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
  std::erase_if(terms.fixed, [](const auto& entry) { return is_local(entry.first); });
  if (job.model.is_imported()) terms.fixed["model"] = setup.identity.at("model");
  if (const Source& init = job.model.init; !init.file.empty()) {
    terms.fixed["init"] = init.function.empty() ? "a file with checksum " + setup.identity.at("init")
                                                : "the function " + init.function;
  }
  if (job.data.test) terms.fixed["data.test"] = "data with checksum " + setup.identity.at("data");
  if (job.scripts_own_loop()) {
    terms.fixed["trainer.api"] = "swarm";
    // The script may set these, once it has started.
    for (const auto& [key, option] :
         {std::pair("round.quorum", "minPeers"), std::pair("server.aggregate", "mergeMethod")}) {
      terms.open[fmt::format("{} or the script's {}", key, option)] = terms.fixed.extract(key).mapped();
    }
  }
  if (!data.columns.empty()) terms.open["the data's columns"] = lower_case(join(data.columns));
  if (!data.labels.empty()) terms.open["the data's label columns"] = lower_case(join(data.labels));
  if (!data.input_type.empty()) terms.open["the type of the data's inputs"] = data.input_type;
  return terms;
}

std::vector<std::string> differences(const JobTerms& own, const JobTerms& digests) {
  const JobTerms own_digests = own.digests();
  std::vector<std::string> found;
  const auto report = [&](const std::string& key, const std::string& value) {
    found.push_back(fmt::format("{} (here {})", key, value.size() > 200 ? in_quotes(value) : value));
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
