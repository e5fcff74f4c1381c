#include "engine/switches.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace covey {
namespace {

constexpr std::array<const char*, static_cast<size_t>(Feature::Count)> kFeatureNames{
    "activations",  "pools",    "unpooling",  "dropout",      "descents",  "factoring", "stacking",
    "chains",       "hoisting", "short_sums", "image_stages", "bias_sums", "pairs",     "parts",
    "inline_parts", "vectors",  "branches",   "graphs",       "run_ahead", "winograd"};

}  // namespace

const char* name_of(Feature feature) {
  return kFeatureNames.at(static_cast<size_t>(feature));
}

Switches& Switches::apply(std::string_view list, const std::vector<std::string>& kernels) {
  std::vector<std::string> names(kFeatureNames.begin(), kFeatureNames.end());
  names.insert(names.end(), kernels.begin(), kernels.end());
  std::string entries = lower_case(list);
  std::ranges::replace(entries, ' ', ',');
  for (const std::string& entry : split(entries, ',')) {
    if (entry.empty()) continue;
    const bool off = entry.starts_with('-');
    std::string pattern = entry.substr(off || entry.starts_with('+') ? 1 : 0);
    std::ranges::replace(pattern, '-', '_');
    bool matched = false;
    for (size_t index = 0; index < names.size(); ++index) {
      const std::string& name = names[index];
      if (fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
      matched = true;
      if (index < off_.size()) off_[index] = off;
      kernels_off_.erase(name);
      preferred_.erase(name);
      if (!off) preferred_.insert(name);
      if (off && index >= off_.size()) kernels_off_.insert(name);
    }
    if (matched) continue;
    const std::optional<std::string> guess = nearest(pattern, names);
    throw bad_input(fmt::format("COVEY_KERNELS: {} names no fusion, and no kernel that has an alternative",
                                in_quotes(entry)),
                    guess ? "did you mean '" + *guess + "'?" : "the names are " + join(names));
  }
  return *this;
}

Switches& Switches::restrict_to(const Switches& other) {
  off_ |= other.off_;
  kernels_off_.insert(other.kernels_off_.begin(), other.kernels_off_.end());
  return *this;
}

std::string Switches::text() const {
  std::vector<std::string> entries(preferred_.begin(), preferred_.end());
  for (size_t index = 0; index < off_.size(); ++index) {
    if (off_[index]) entries.push_back(fmt::format("-{}", kFeatureNames.at(index)));
  }
  for (const std::string& kernel : kernels_off_) entries.push_back("-" + kernel);
  return join(entries, ",");
}

}  // namespace covey
