#include "net/terms.h"

#include <algorithm>

#include "base/text.h"

namespace covey::net {
namespace {

void bind_names(const std::vector<std::string>& own, std::vector<std::string>& bound, const char* what,
                const char* hint) {
  if (bound.empty()) bound = own;
  const auto [mine, theirs] = std::ranges::mismatch(own, bound, {}, lower_case, lower_case);
  if (own.empty() || (mine == own.end() && theirs == bound.end())) return;
  const std::string difference =
      fmt::format("its {} {} is {}, and the federation's is {}", what, mine - own.begin() + 1,
                  mine != own.end() ? in_quotes(*mine) : "missing",
                  theirs != bound.end() ? in_quotes(*theirs) : "missing");
  throw Misfit(bad_input(difference, hint), fmt::format("its {}s are not the federation's", what));
}

}  // namespace

void bind_terms(const DataTerms& own, DataTerms& bound) {
  DataTerms next = bound;
  bind_names(own.columns, next.columns, "column",
             "list the same names in the same order under data.features, best of all in the job");
  bind_names(own.labels, next.labels, "label column",
             "name the same column under `label`; if it is the same under another name, rename it");
  if (next.input_type.empty()) next.input_type = own.input_type;
  if (!own.input_type.empty() && own.input_type != next.input_type) {
    const std::string difference =
        fmt::format("its inputs are {}, and the federation's are {}", own.input_type, next.input_type);
    throw Misfit(bad_input(difference,
                           "save them as the others do, since only uint8 pixels are divided by 255; or have "
                           "the job state data.divisor"),
                 "its inputs are not of the federation's type");
  }
  bound = std::move(next);
}

std::string Task::describe() const {
  if (kind == Kind::Weights) return "the starting weights";
  if (kind == Kind::Finish) return "the final model";
  if (kind == Kind::Statistics)
    return fmt::format("the {} before round {}", known.is_empty() ? "statistics" : "histograms", round + 1);
  if (kind == Kind::Mask) return fmt::format("a masked sum of round {}", round);
  return fmt::format("{}round {}", kind == Kind::Evaluate ? "the evaluation of " : "", round);
}

}  // namespace covey::net
