#include "model/import/bindings.h"

#include "base/text.h"

namespace covey {

bool reshapes_plainly(const Shape& given, const Shape& wanted) {
  const bool either_flat = without_ones(given).size() <= 1 || without_ones(wanted).size() <= 1;
  return either_flat ? element_count(given) == element_count(wanted)
                     : without_ones(given) == without_ones(wanted);
}

void require_targets_shape(const Shape& outputs, const Bindings& bindings, const std::string& origin) {
  const Shape found = without_ones(outputs);
  const Shape targets = without_ones(bindings.targets);
  if (found.size() <= 1 || targets.size() <= 1 || found == targets) return;
  throw bad_input(fmt::format("{} returns shape {} for each example, and its targets have shape {}", origin,
                              to_string(found), to_string(targets)),
                  "save y with its axes in the order of the model's output; data.layout applies only to x");
}

Error unnamed_inputs(const std::string& origin, const std::string& first, const std::string& second) {
  return bad_input(fmt::format("{} takes {} and {}, and the data has no array of either name", origin,
                               in_quotes(first), in_quotes(second)),
                   "save each input in an .npz file under its argument's name; one of them may be x");
}

}  // namespace covey
