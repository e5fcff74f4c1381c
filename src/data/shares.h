// A client's examples as NumPy's arrays, for a script or for a file of its own.
#pragma once

#include <map>
#include <span>
#include <string>

#include "data/dataset.h"

namespace covey {

// Each array's .npy file, by its name. Channels come first. With `is_scaled`, x is as a model sees it;
// without, as it was before the mean and the deviation.
std::map<std::string, std::string> share_as_npy(const Dataset& dataset, const Examples& examples,
                                                std::span<const int32_t> rows, bool is_scaled);

// For each training client, its rows of the test data. Those that belong to none of them are dealt out in
// turn.
std::vector<std::vector<int32_t>> test_shares(const Dataset& dataset);

std::string npz_of(const std::map<std::string, std::string>& arrays);

}  // namespace covey
