// A site that trains its own data with the native engine.
#pragma once

#include "app/read_splits.h"
#include "model/graph.h"
#include "net/client/site_trainer.h"

namespace covey {

// Throws a Misfit if the data's shape, columns or labels are not the job's.
LoadedData load_site_data(const Job& job, const SiteFile& site, int outputs);

// Returns the distinct examples that each update is made from. Throws a Misfit if the site allows none of so
// few.
int require_enough_examples(const Job& job, const SiteFile& site, const Dataset& dataset, const Graph& graph);

std::unique_ptr<net::SiteTrainer> make_native_site(Job job, const SiteFile& site, const net::Plan& plan);

}  // namespace covey
