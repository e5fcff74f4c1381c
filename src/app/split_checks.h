// Whether a split that has been read is what the job takes it for. Each throws bad input if it is not.
#pragma once

#include "data/split.h"
#include "job/data_spec.h"

namespace covey {

void check_partition(const DataSpec& spec, const Split& split);
void check_features(const DataSpec& spec, const Split& split);

// `earlier` are the training data's classes, and `names` this split's, each in the order of their numbers.
void require_same_numbers(const DataSpec& spec, const std::vector<std::string>& earlier,
                          const std::vector<std::string>& names, const std::string& role);

// For examples whose inputs are token ids.
void refuse_unshifted(const Examples& examples, int ignored, const std::string& role);

}  // namespace covey
