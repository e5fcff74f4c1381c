#include "job/site_file.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/text.h"
#include "job/catalogue.h"
#include "job/job_keys.h"
#include "job/section.h"

namespace covey {
namespace {

struct SentKey {
  std::string path;
  KeyRules rules;
};

// A section that is sent whole is one key.
std::vector<SentKey> sent_keys(const JobKeys& keys = job_keys(), const std::string& prefix = "") {
  std::vector<SentKey> sent;
  for (const JobKey& key : keys) {
    const std::string path = prefix + key.name;
    if (const KeyRules rules = rules_of(job_keys(), path); rules.sites != ToSites::Never) {
      sent.push_back({path, rules});
    } else {
      std::ranges::copy(sent_keys(key.keys(), path + "."), std::back_inserter(sent));
    }
  }
  std::ranges::stable_sort(sent, {}, [](const SentKey& key) { return key.rules.sent_as; });
  return sent;
}

ToSites rule_of_data(const std::string& key) {
  return rules_of(job_keys(), "data." + key).sites;
}

void copy_key(const Document& source, const std::string& path, Document& target) {
  const Document* value = &source;
  for (const std::string& name : split(path, '.')) value = value != nullptr ? value->find(name) : nullptr;
  if (value != nullptr) target.set(path, *value);
}

void copy_settings(const Document& settings, ToSites rule, Document& target) {
  for (const SentKey& key : sent_keys()) {
    if (key.rules.sites == rule) copy_key(settings, key.path, target);
  }
}

void refuse_other_settings(const Document& map, const JobKeys& keys, const std::string& prefix) {
  const auto is_sent = [&](const JobKey& key) {
    return rules_of(job_keys(), prefix + key.name).sites != ToSites::Never;
  };
  for (const Document& entry : map.children) {
    const JobKey* key = find_key(keys, entry.key);
    if (key != nullptr && (is_sent(*key) || !sent_keys(key->keys(), prefix + key->name + ".").empty()))
      continue;
    throw bad_input(fmt::format("{} sets {}, which a site takes only from its own file, if at all",
                                entry.origin, in_quotes(prefix + entry.key)),
                    "if the server has a later Covey, upgrade this site; otherwise do not trust that server");
  }
  for (const JobKey& key : keys) {
    const Document* part = map.find(key.name);
    if (part != nullptr && !is_sent(key)) refuse_other_settings(*part, key.keys(), prefix + key.name + ".");
  }
}

void check_settings(const Document& settings, const Words& models) {
  refuse_other_settings(settings, job_keys(), "");
  if (const Document* model = settings.find("model");
      model != nullptr && std::ranges::count(models, model->text) == 0) {
    throw bad_input(
        fmt::format("{} names the model {}, which is not built in", model->origin, in_quotes(model->text)),
        "if the server has a later Covey, upgrade this site; otherwise do not trust that server");
  }
}

// A site may count the classes that the job names. Names of its own would number them its own way.
bool agree_on(const std::string& key, const DataSpec& own, const DataSpec& job) {
  if (key == "shape") return own.shape == job.shape;
  if (key == "classes") {
    return own.classes == job.classes && (own.class_names.empty() || own.class_names == job.class_names);
  }
  if (key == "features") return own.features == job.features;
  if (key == "positive") return std::ranges::is_permutation(own.positive, job.positive);
  if (key == "categories") return own.categories == job.categories;
  if (key == "text") return own.text == job.text;
  if (key == "divisor") return own.divisor == job.divisor;
  if (key == "mean") return own.mean == job.mean;
  if (key == "std") return own.deviation == job.deviation;
  if (key == "standardize") return own.standardize == job.standardize;
  if (key == "center_crop" || key == "augment" || key == "patches") return own.transform == job.transform;
  throw std::logic_error(fmt::format("data.{} binds sites, and nothing compares it", key));
}

void require_agreement(const SiteFile& site, const Document& bound, const DataSpec& job) {
  const DataSpec own = parse_site_data(site.document, site.file);
  for (const Document& entry : site.document.find("data")->children) {
    const ToSites rule = rule_of_data(entry.key);
    if ((rule != ToSites::Binds && rule != ToSites::BindsIfStated) || agree_on(entry.key, own, job)) continue;
    const Document* wanted = bound.find(entry.key);
    const std::string difference =
        fmt::format("data.{} is {}, and the job's is {}", entry.key, entry.to_yaml(),
                    wanted != nullptr ? wanted->to_yaml() : "not set");
    throw Misfit(
        bad_input(
            fmt::format("{}: {}", entry.origin, difference),
            "the job's binds every site: have the job state it, or make the data fit and remove this key"),
        fmt::format("its data.{} is not the job's", entry.key));
  }
}

Document bound_data(const Document& settings) {
  return settings.find("data") != nullptr ? *settings.find("data") : Document::map();
}

void add_data(const SiteFile& site, const Document& settings, Document& whole) {
  const bool is_native = settings.find("data") != nullptr && settings.find("loss") != nullptr;
  if (!site.has_program && !is_native) {
    throw Misfit(bad_input(fmt::format("{} has `data` for the native engine, and the job has no `model`",
                                       site.file.string()),
                           "give this site a `trainer` program in place of `data`"),
                 "it has data for the native engine, and the job has no model");
  }
  if (!site.has_program) copy_settings(settings, ToSites::NativeOnly, whole);
  const Document bound = bound_data(settings);
  whole.set("data", bound);
  for (const Document& entry : site.document.find("data")->children) {
    const ToSites rule = rule_of_data(entry.key);
    const bool is_bound =
        rule == ToSites::Binds || (rule == ToSites::BindsIfStated && bound.find(entry.key) != nullptr);
    // The job's numbers are then the mean over all the sites.
    const bool is_pooled = entry.key == "missing" && lower_case(entry.text) == "mean" &&
                           bound.find("missing") != nullptr &&
                           bound.find("missing")->kind == Document::Kind::List;
    if (!is_bound && !is_pooled) whole.set("data." + entry.key, entry);
  }
}

// Before any is read. Where no list of columns is stated, the allowed ones are the list.
void keep_to_allowed_columns(const SiteFile& site, Document& whole) {
  if (site.allow.columns.empty()) return;
  const auto is_among = [](const Words& names, const std::string& name) {
    return std::ranges::count(names, lower_case(trimmed(name)),
                              [](const std::string& each) { return lower_case(trimmed(each)); }) > 0;
  };
  const Document* stated = whole.find("data")->find("features");
  if (stated == nullptr) {
    Words features = site.allow.columns;
    const std::optional<SplitSpec> train = parse_site_data(site.document, site.file).train;
    std::erase_if(features, [&](const std::string& name) { return train && is_among(train->labels, name); });
    return whole.set("data.features", Document::list(features));
  }
  for (const Document& column :
       stated->kind == Document::Kind::List ? stated->children : std::vector{*stated}) {
    if (is_among(site.allow.columns, column.text)) continue;
    throw Misfit(bad_input(fmt::format("{}: the job reads the column {}, which allow.columns does not list",
                                       site.file.string(), in_quotes(column.text)),
                           "add it there, or have the job do without it"),
                 "the job reads a column that its allow.columns does not list");
  }
}

// The site's own settings for its program come before the job's.
void add_program(const SiteFile& site, const Document& settings, Document& whole) {
  Document trainer = *site.document.find("trainer");
  const Document* sent =
      settings.find("trainer") != nullptr ? settings.find("trainer")->find("config") : nullptr;
  Document config = sent != nullptr && sent->kind == Document::Kind::Map ? *sent : Document::map();
  if (const Document* own = trainer.find("config")) {
    for (const Document& entry : own->children) {
      config.erase(entry.key);
      config.children.push_back(entry);
    }
  }
  trainer.set("config", config);
  whole.set("trainer", trainer);
}

// Any other key with no value takes its default. For these that would be no protection at all.
void refuse_bare_keys(const Document& document) {
  const Document* allow = document.find("allow");
  for (const Document* key :
       {document.find("privacy"), allow != nullptr ? allow->find("columns") : nullptr}) {
    if (key == nullptr || key->kind != Document::Kind::Null || key->origin.starts_with("--")) continue;
    throw bad_input(fmt::format("{}: {}: this key has no value", key->origin, key->key),
                    "indent what it holds below it, or remove it");
  }
}

}  // namespace

SiteFile parse_site_file(const Document& document, const Path& file) {
  refuse_bare_keys(document);
  for (const Document& entry : document.children) {
    if (entry.key != "rounds" && entry.key != "model" && entry.key != "local") continue;
    throw bad_input(fmt::format("{}: {}: this key belongs in the job, and this is read as a site's file",
                                entry.origin, entry.key),
                    "a site's file holds only `data`, `trainer`, `allow`, `privacy`, `device` and `gpus`");
  }
  Document resolved;
  const Section top(document, resolved, site_keys());
  if (!top.has("data") && !top.has("trainer")) {
    throw bad_input(
        fmt::format("{}: expected `data` or `trainer`", file.string()),
        "write data: {train: FILE} for the native engine, or trainer: {command: [python3, train.py]}");
  }
  top.gpu_list("gpus");
  const std::string device = top.choice("device");
  const bool has_program = top.has("trainer");
  if (has_program) parse_trainer(top, file.parent_path(), true);
  if (const DataSpec data = top.has("data") ? parse_site_data(document, file) : DataSpec();
      top.has("data") && (data.partition || (!data.train && !data.synthetic))) {
    throw top.error("data", "expected `train` and no `partition`",
                    "all of a site's training data is one client's");
  }
  const std::optional<double> weight = top.has("weight") ? std::optional(top.number("weight")) : std::nullopt;
  return {file, document, device, has_program, weight, parse_site_policy(top)};
}

DataSpec parse_site_data(const Document& document, const Path& file) {
  Document resolved;
  const Section top(document, resolved, site_keys());
  if (top.has("trainer") && !top.has("data")) {
    throw top.error("trainer", "a program reads its own data", "to try it, use `covey site SITE --loopback`");
  }
  return parse_data(top, file.parent_path(), top.has("trainer") ? kOwnLoss : "cross_entropy");
}

Document settings_for_sites(const Job& job) {
  Document settings;
  for (const SentKey& key : sent_keys()) copy_key(job.resolved, key.path, settings);
  if (job.model.is_imported()) settings.erase("model");
  if (job.algorithm.is_own()) settings.erase("algorithm");
  if (job.algorithm.has_client_hooks()) {
    settings.set("algorithm.name", Document::scalar(kTraced));
    settings.set("algorithm.rule", Document::scalar(job.algorithm.rule));
  }
  // That for each client is the server's own work.
  if (!job.example_privacy) settings.erase("privacy");
  return settings;
}

Job job_at_site(const SiteFile& site, const Document& settings, const Membership& membership,
                const Path& graph, const Catalogue& catalogue) {
  check_settings(settings, catalogue.models);
  Document whole;
  copy_settings(settings, ToSites::Always, whole);
  copy_key(site.document, "gpus", whole);
  whole.set("clients", Document::scalar(std::to_string(membership.clients)));
  const bool has_data = site.document.find("data") != nullptr;
  if (site.has_program) add_program(site, settings, whole);
  if (has_data) add_data(site, settings, whole);
  keep_to_allowed_columns(site, whole);
  if (!site.has_program && !graph.empty()) whole.set("model", Document::scalar(graph));

  Job job = parse_job(whole, site.file, catalogue, JobRole::Site);
  job.clients.names.resize(membership.clients);
  job.clients.names.at(membership.index) = membership.name;
  job.own_index = membership.index;
  // Only the server knows when a task is too late.
  job.round.deadline = INFINITY;
  if (job.trainer) job.trainer->keys = site.keys;
  if (!has_data) return job;
  require_agreement(site, bound_data(settings), job.data);
  job.data.clients = job.clients;
  job.data.site = membership.index;
  job.data.allowed_arrays = site.allow.arrays;
  return job;
}

}  // namespace covey
