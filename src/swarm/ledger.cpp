#include "swarm/ledger.h"

#include "base/json.h"
#include "base/text.h"
#include "net/pki/digest.h"
#include "net/stored_json.h"
#include "net/transport/wire.h"

namespace covey::swarm {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobTerms, fixed, open)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunHeader, run, author, digests)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Member, name, address, folder, may_lead, evaluates, is_done, gpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entry, round, leader, contributors, model_sha256, state_sha256, term,
                                   scripts_finished)

namespace {

using net::Json;

constexpr int kLedgerFormat = 1;
constexpr std::string_view kMembers = "members/";

std::string as_text(Json content) {
  content["format"] = kLedgerFormat;
  return json_text(content);
}

void read_value(const Etcd::Value& value, const std::function<void(const Json&)>& take) {
  try {
    const Json content = Json::parse(value.value);
    if (const int format = content.at("format"); format > kLedgerFormat) {
      throw bad_input(fmt::format("etcd's key {} has format {}, and this Covey reads format {}",
                                  printable(value.key), format, kLedgerFormat),
                      "upgrade Covey on this peer");
    }
    take(content);
  } catch (const Json::exception&) {
    throw bad_input(fmt::format("etcd's key {} holds something that no peer wrote", printable(value.key)),
                    "remove that key if it is not in use, or give the job another name");
  }
}

void apply_removal(const std::string& name, View& view) {
  if (name.starts_with(kMembers)) view.members.erase(name.substr(kMembers.size()));
  if (name == "job") {
    view.header.reset();
    view.header_revision = 0;
  } else if (name == "leader") {
    view.leader.clear();
    view.leader_lease = view.term = 0;
  }
}

void apply_put(const std::string& name, const Etcd::Value& value, const Json& content, View& view) {
  if (name.starts_with(kMembers)) {
    Member& member = view.members[name.substr(kMembers.size())] = content.get<Member>();
    member.lease = value.lease;
    member.revision = value.revision;
  } else if (name == "job") {
    view.header = content.get<RunHeader>();
    view.header_revision = value.revision;
  } else if (name == "leader") {
    view.leader = content.at("name");
    view.leader_lease = value.lease;
    view.term = value.revision;
  } else if (name == "head") {
    view.head = content.get<Entry>();
    view.head_revision = value.revision;
  } else if (name == "halt") {
    view.halt = Error(content.at("is_bad_input") ? kExitBadInput : kExitFailed,
                      net::foreign_text(content.at("cause").get<std::string>()),
                      net::foreign_text(content.at("hint").get<std::string>()));
    view.halt_revision = value.revision;
  }
}

}  // namespace

Ledger::Ledger(Etcd& etcd, const std::string& authority_fingerprint, const std::string& job_name)
    : etcd_(etcd),
      prefix_(fmt::format("/covey/{}/{}/", net::in_hex(authority_fingerprint).substr(0, 16), job_name)) {}

std::string Ledger::round_key(int round) const {
  return fmt::format("{}rounds/{:010}", prefix_, round);
}

void Ledger::apply(const Etcd::Values& changes, View& view) const {
  for (const Etcd::Value& value : changes.values) {
    const std::string name = value.key.substr(live("").size());
    if (value.is_removed) {
      apply_removal(name, view);
    } else {
      read_value(value, [&](const Json& content) { apply_put(name, value, content, view); });
    }
  }
  view.revision = changes.revision;
}

View Ledger::read() const {
  View view;
  apply(etcd_.get(live("")), view);
  return view;
}

std::optional<Entry> Ledger::entry(int round) const {
  std::optional<Entry> found;
  for (const Etcd::Value& value : etcd_.get(round_key(round)).values) {
    read_value(value, [&](const Json& content) { found = content.get<Entry>(); });
  }
  return found;
}

void Ledger::follow(View view, const std::stop_token& stop,
                    const std::function<void(const View&)>& take) const {
  etcd_.watch(live(""), view.revision, stop, [&](const Etcd::Values& changes) {
    apply(changes, view);
    take(view);
  });
}

bool Ledger::enter(const View& view, const Member& member, const RunHeader& header,
                   bool must_be_first) const {
  const std::string members = live(std::string(kMembers));
  Etcd::Transaction transaction{
      {{live("job"), view.header_revision}, {members + (must_be_first ? "" : member.name), 0}},
      {{members + member.name, as_text(member), 0, member.lease}}};
  if (must_be_first) transaction.revisions.emplace_back(live("head"), view.head_revision);
  if (!view.header || view.header->digests != header.digests) {
    transaction.changes.push_back({live("job"), as_text(header)});
  }
  return etcd_.transact(transaction);
}

bool Ledger::campaign(const View& view, const Member& member) const {
  return etcd_.transact({{{live("leader"), 0}, {live("head"), view.head_revision}},
                         {{live("leader"), as_text({{"name", member.name}}), 0, member.lease}}});
}

bool Ledger::commit(const View& view, const Entry& entry, const Member* successor) const {
  const std::string text = as_text(entry);
  return etcd_.transact(
      {{{live("leader"), view.term}, {live("head"), view.head_revision}, {round_key(entry.round), 0}},
       {{round_key(entry.round), text},
        {live("head"), text},
        successor != nullptr
            ? Etcd::Value{live("leader"), as_text({{"name", successor->name}}), 0, successor->lease}
            : Etcd::Value{.key = live("leader"), .value = "", .is_removed = true}}});
}

void Ledger::resign(int64_t term) const {
  etcd_.transact({{{live("leader"), term}}, {{.key = live("leader"), .value = "", .is_removed = true}}});
}

void Ledger::halt(int64_t term, const Error& cause) const {
  const Json content{{"cause", cause.what()},
                     {"hint", cause.hint()},
                     {"is_bad_input", cause.exit_status() == kExitBadInput}};
  etcd_.transact({{{live("leader"), term}}, {{live("halt"), as_text(content)}}});
}

void Ledger::check_writable() const {
  // No key has this revision, and etcd weighs a write against its alarms and permissions first.
  etcd_.transact({{{live("job"), -1}}, {{live("job"), ""}}});
}

void Ledger::update(const Member& member) const {
  etcd_.transact({{}, {{live(std::string(kMembers) + member.name), as_text(member), 0, member.lease}}});
}

}  // namespace covey::swarm
