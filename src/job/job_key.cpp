#include "job/job_key.h"

#include <algorithm>
#include <stdexcept>

#include "base/text.h"

namespace covey {
namespace {

const ValueForm* find_form(const ValueType& type, JobKey::Form kind) {
  for (const ValueForm& form : type) {
    if (form.kind == kind) return &form;
    const ValueForm* item = form.kind == JobKey::Form::List ? find_form(form.items, kind) : nullptr;
    if (item != nullptr) return item;
  }
  return nullptr;
}

template <class Rule>
void override_rule(Rule& rule, Rule own) {
  if (own != Rule::AsSection) rule = own;
}

}  // namespace

const ValueForm& JobKey::form(Form kind) const {
  const ValueForm* found = find_form(type, kind);
  if (found == nullptr) throw std::logic_error("the key " + name + " is read as a type that its row lacks");
  return *found;
}

const JobKeys& JobKey::keys() const {
  static const JobKeys none;
  const ValueForm* found = find_form(type, Form::Section);
  return found != nullptr ? found->keys : none;
}

ValueType operator|(ValueType one, const ValueType& other) {
  one.insert(one.end(), other.begin(), other.end());
  return one;
}

const JobKey* find_key(const JobKeys& keys, std::string_view name) {
  const auto found = std::ranges::find(keys, name, &JobKey::name);
  return found != keys.end() ? &*found : nullptr;
}

KeyRules rules_of(const JobKeys& keys, std::string_view path) {
  KeyRules rules{
      .resume = OnResume::Fixed, .sweep = InSweep::Same, .sites = ToSites::Never, .swarm = InSwarm::Agreed};
  const JobKeys* level = &keys;
  for (const std::string& name : split(path, '.')) {
    const JobKey* key = find_key(*level, name);
    if (key == nullptr) break;
    override_rule(rules.resume, key->rules.resume);
    override_rule(rules.sweep, key->rules.sweep);
    override_rule(rules.sites, key->rules.sites);
    override_rule(rules.swarm, key->rules.swarm);
    rules.sent_as = key->rules.sent_as;
    level = &key->keys();
  }
  return rules;
}

namespace key_table {

using Form = JobKey::Form;

ValueType text(std::string pattern) {
  return {ValueForm{.kind = Form::Text, .pattern = std::move(pattern)}};
}

ValueType one_of(Words choices) {
  return {ValueForm{.kind = Form::Choice, .choices = std::move(choices)}};
}

ValueType boolean() {
  return {ValueForm{.kind = Form::Boolean}};
}

ValueType integer(int64_t least, int64_t most) {
  return {ValueForm{.kind = Form::Integer, .least = least, .most = most}};
}

ValueType number(const Range& range) {
  return {ValueForm{.kind = Form::Number, .range = range}};
}

ValueType list_of(ValueType items, int64_t least, int64_t most) {
  return {ValueForm{.kind = Form::List, .least = least, .most = most, .items = std::move(items)}};
}

ValueType one_or_more(const ValueType& item, int64_t most) {
  return item | list_of(item, 1, most);
}

ValueType map_of(ValueType values) {
  return {ValueForm{.kind = Form::Map, .items = std::move(values)}};
}

ValueType section(JobKeys keys) {
  return {ValueForm{.kind = Form::Section, .keys = std::move(keys)}};
}

ValueType supplied_name() {
  return one_of({});
}

ValueType selection() {
  return {ValueForm{.kind = Form::Selection}};
}

KeyDefault required() {
  KeyDefault fallback;
  fallback.is_required = true;
  return fallback;
}

KeyDefault recorded(KeyDefault fallback) {
  fallback.recorded = KeyDefault::Recorded::Always;
  return fallback;
}

KeyDefault recorded_if_stated(KeyDefault fallback) {
  fallback.recorded = KeyDefault::Recorded::IfStated;
  return fallback;
}

}  // namespace key_table
}  // namespace covey
