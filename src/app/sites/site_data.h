// A site's own data, and whether it fits a native job.
#pragma once

#include "app/read_splits.h"
#include "model/graph.h"
#include "net/terms.h"

namespace covey {

// Throws a Misfit if the data's shape, columns or labels are not the job's.
LoadedData load_site_data(const Job& job, const SiteFile& site, int outputs);

// Those with a label that the loss neither ignores nor weighs at 0.
int counted_examples(const Job& job, const Dataset& dataset, const Examples& examples);

// Returns the distinct examples that each update is made from. Throws a Misfit if the site allows none of so
// few.
int require_enough_examples(const Job& job, const SiteFile& site, const Dataset& dataset, const Graph& graph);

// As `net::bind_terms`, for a site that compares itself with the job. Throws bad input that names its file.
void bind_site_terms(const SiteFile& site, const net::DataTerms& own, net::DataTerms& bound);

}  // namespace covey
