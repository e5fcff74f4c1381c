#include "app/sites/site_state.h"

#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/json.h"
#include "base/text.h"
#include "federation/client_rule.h"
#include "tensor/safetensors.h"
#include "tensor/weights_file.h"

namespace covey {
namespace {

// By tensor, since a file has them in an order of its own.
std::string checksum_of_state(const Tensors& state) {
  uint64_t sum = 0;
  for (const TensorInfo& tensor : state.entries())
    sum += checksum(state.bytes(tensor), checksum_of(tensor.name));
  return std::to_string(sum);
}

TensorFile read_site_state(const Path& path) {
  const char* hint = "restore the site's folder from a copy, or start the site with the --out that it had";
  if (!std::filesystem::exists(path))
    throw bad_input(fmt::format("{} is missing, and holds this site's state", path.string()), hint);
  TensorFile file = decode_safetensors(read_file(path), path.string());
  if (file.metadata["checksum"] != checksum_of_state(file.tensors))
    throw bad_input(path.string() + " is damaged", hint);
  return file;
}

}  // namespace

std::string state_terms(const Job& job) {
  nlohmann::json terms{job.algorithm.name, job.algorithm.rule};
  for (const auto& [key, value] : job.resolved.flattened()) {
    if (key == "personal" || key == "frozen") terms.push_back({key, value});
  }
  return json_text(terms);
}

std::set<int> SiteState::rounds() const {
  std::set<int> found;
  std::error_code absent;
  for (const Path& path : std::filesystem::directory_iterator(states_, absent)) {
    const auto round = static_cast<int>(parse_integer(split(path.stem().string(), '-').back()).value_or(0));
    if (path == file_of(round)) found.insert(round);
  }
  return found;
}

void SiteState::prune(int counted, const Standing& standing) const {
  const std::set<int> held = rounds();
  std::set<int> needed{counted};
  for (const int checkpoint : standing.checkpoints) {
    if (const auto after = held.upper_bound(std::min(checkpoint, counted)); after != held.begin())
      needed.insert(*std::prev(after));
  }
  for (const int each : held) {
    if (!needed.contains(each)) std::filesystem::remove(file_of(each));
  }
}

std::optional<Tensors> SiteState::load_if_any(int round, const Standing& standing) const {
  const int counted = std::min(standing.last_counted, round);
  prune(counted, standing);
  if (!std::filesystem::exists(file_of(counted))) return std::nullopt;
  return read_site_state(file_of(counted)).tensors;
}

void SiteState::restore(ClientStore& store, int round, const Standing& standing) const {
  const int counted = std::min(standing.last_counted, round);
  if (counted == 0) {
    store.replace(0, nullptr);
  } else {
    TensorFile file = read_site_state(file_of(counted));
    if (file.metadata["terms"] != terms_) {
      throw bad_input(
          "the job's algorithm, `personal` or `frozen` has changed since this site made its state, "
          "so that state could be sent",
          "ask the server's operator to resume with the job as it was, or to start a new run");
    }
    const Tensors saved = rearrange(file.tensors, store.description().tensors, file_of(counted).string());
    store.replace(0, &saved);
  }
  prune(counted, standing);
}

void SiteState::save(ClientStore& store, int round) const {
  const Tensors state = store.read(store.staged_record_of(0));
  store.abandon();
  save(state, round, store.description().aliases);
}

void SiteState::save(const Tensors& state, int round,
                     const std::map<std::string, std::string>& aliases) const {
  make_folder(states_);
  write_secret(file_of(round),
               encode_safetensors({{"", &state}}, {{"aliases", json_text(nlohmann::json(aliases))},
                                                   {"checksum", checksum_of_state(state)},
                                                   {"terms", terms_}}));
}

std::optional<Path> SiteState::write_own_model(const Tensors& global, const Metadata& metadata,
                                               const Standing& standing) const {
  if (!rounds().contains(standing.last_counted)) return std::nullopt;
  const TensorFile state = read_site_state(file_of(standing.last_counted));
  if (with_prefix_removed(state.tensors.entries(), std::string(kPersonal) + "/").empty()) return std::nullopt;
  const Path path = folder_ / "personal.safetensors";
  write_in_pieces(path, encode_model(own_model(global, state.tensors,
                                               nlohmann::json::parse(state.metadata.at("aliases"))),
                                     metadata));
  return path;
}

}  // namespace covey
