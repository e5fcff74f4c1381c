// A key of a job or of a site's file, as one row of a table. job/job_keys.cpp has the tables.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "job/document.h"

namespace covey {

using Words = std::vector<std::string>;

struct Range {
  double low = -std::numeric_limits<float>::max();
  double high = std::numeric_limits<float>::max();
  bool low_excluded = false;
  bool high_excluded = false;
};

constexpr Range kPositive{.low = 0, .low_excluded = true};
constexpr Range kNotNegative{.low = 0};
constexpr Range kBelowOne{.low = 0, .high = 1, .high_excluded = true};
constexpr int64_t kLargestCount = INT32_MAX;

enum class OnResume {
  AsSection,
  Fixed,          // a change is refused
  Warned,         // a change is allowed, and warned of
  Free,           // the checkpoint does not hold it
  ByEffect,       // the checkpoint holds what it leads to, such as the data's checksum
  FixedAtServer,  // by its effect, or fixed where the training data is elsewhere
};

enum class InSweep {
  AsSection,
  Same,       // runs that differ in it train one after another
  MayDiffer,  // among runs that share a cohort
};

enum class ToSites {
  AsSection,
  Never,
  Always,
  NativeOnly,     // a site with a program ignores it
  Binds,          // a site's file may repeat it, but not differ
  BindsIfStated,  // the same, but where the job lacks it, the site's own is read and then compared
  AsDefault,      // it holds unless the site's file has its own
};

enum class InSwarm {
  AsSection,
  Agreed,      // every peer's job must have the same value
  Local,       // it says where things are on one machine, or serves a simulation alone
  InSiteFile,  // local too, and --set puts it in the peer's site file
};

// Outside any section, the rules that a row leaves open are the strictest: Fixed, Same, Never and Agreed.
struct KeyRules {
  OnResume resume = OnResume::AsSection;
  InSweep sweep = InSweep::AsSection;
  ToSites sites = ToSites::AsSection;
  int sent_as = 0;  // orders what sites are sent, whose checksum they compare. A new key needs none.
  InSwarm swarm = InSwarm::AsSection;
};

// Checkpoints, sites and swarms compare the resolved job with one that an earlier Covey made. So a new key is
// left out of it while it has its default, and that default must never change.
struct KeyDefault {
  enum class Recorded { UnlessDefault, IfStated, Always };

  KeyDefault() = default;
  KeyDefault(const char* text) : value(Document::scalar(text)) {}
  KeyDefault(Document document) : value(std::move(document)) {}

  Document value;  // null if there is none, or if only the parser can work it out
  Recorded recorded = Recorded::UnlessDefault;
  bool is_required = false;  // whatever the other keys say
};

struct ValueForm;

// The forms that a value may take. With none, it may take any.
using ValueType = std::vector<ValueForm>;

struct JobKey {
  std::string name;
  ValueType type;
  KeyDefault fallback;
  std::string help;
  KeyRules rules = {};

  // Looks inside lists too. Throws std::logic_error if the key has no such form.
  enum class Form { Text, Choice, Boolean, Integer, Number, List, Map, Section, Selection };
  const ValueForm& form(Form kind) const;

  // Empty unless it may be a section.
  const std::vector<JobKey>& keys() const;
};

using JobKeys = std::vector<JobKey>;

struct ValueForm {
  JobKey::Form kind = JobKey::Form::Text;
  std::string pattern = {};  // of a text, for editors: a regular expression
  Words choices = {};
  int64_t least = 0;  // of an integer, or of a list's length
  int64_t most = kLargestCount;
  Range range = {};
  ValueType items = {};  // of a list or a map
  JobKeys keys = {};     // of a section
};

ValueType operator|(ValueType one, const ValueType& other);

// A value of a key whose choices are declared above this library, such as a built-in model.
struct KeyChoice {
  std::string name;
  std::string help = {};
  JobKeys keys = {};  // its parameters, for a selection
};

// By the key's dotted path.
using KeyChoices = std::map<std::string, std::vector<KeyChoice>>;

// Null if there is none.
const JobKey* find_key(const JobKeys& keys, std::string_view name);

// Those of the last row on a dotted path, with what it leaves open taken from its sections.
KeyRules rules_of(const JobKeys& keys, std::string_view path);

// The words in which rows are written.
namespace key_table {

ValueType text(std::string pattern = "");
ValueType one_of(Words choices);
ValueType boolean();
ValueType integer(int64_t least, int64_t most = kLargestCount);
ValueType number(const Range& range = {});
ValueType list_of(ValueType items, int64_t least = 1, int64_t most = kLargestCount);
ValueType one_or_more(const ValueType& item, int64_t most = kLargestCount);
ValueType map_of(ValueType values);
ValueType section(JobKeys keys);

// These two take their choices from `KeyChoices`. A selection is a name, or {name: NAME, PARAMETER: VALUE}.
ValueType supplied_name();
ValueType selection();

KeyDefault required();

// Only for the keys that stored runs and swarms already hold at their defaults.
KeyDefault recorded(KeyDefault fallback);
KeyDefault recorded_if_stated(KeyDefault fallback);

}  // namespace key_table
}  // namespace covey
