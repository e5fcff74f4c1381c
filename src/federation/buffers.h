// Which of a program's tensors are statistics: by their names, or in a list by their neighbours.
#pragma once

#include "job/job.h"
#include "tensor/tensors.h"

namespace covey {

bool matches_any(const std::vector<std::string>& patterns, const std::string& name);

// The means and variances that show themselves by their neighbours and their starting values.
std::vector<std::string> recognise_statistics(const Tensors& starting_weights);

// Throws bad input if the server's optimiser would move what may be a variance, and neither the job nor
// `buffers`, which end with the job's, say what is one.
void require_known_statistics(const Job& job, const Tensors& weights,
                              const std::vector<std::string>& buffers);

}  // namespace covey
