// A native job's model as its coordinator has it, with no training data to learn its shape from.
#pragma once

#include "app/model_weights.h"
#include "app/read_splits.h"
#include "net/server/server_endpoint.h"

namespace covey {

net::DataTerms data_terms(const DataSpec& spec, const LoadedData& loaded);

struct SharedModel {
  Dataset dataset;  // with the test data, if there is any
  Model model;
  net::DataTerms terms;

  net::ModelBrief brief() const { return {dataset.outputs(), model.archive, model.fingerprint}; }
  TensorRoles roles() const { return roles_of(model.graph); }
};

// Adds to the job's `resolved` the shape, classes and columns that its test data implies, as these bind the
// sites. Throws bad input if the first two are not known.
SharedModel load_shared_model(Job& job);

}  // namespace covey
