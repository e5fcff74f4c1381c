// `covey predict`: a run's model on new examples, which are read as its training data was.
#pragma once

#include <functional>

#include "app/options.h"
#include "data/scans.h"
#include "federation/predictions.h"
#include "tensor/shape.h"

namespace covey {

struct Predicted {
  OutputForm form = {};
  int64_t examples = 0;
  Shape shape;                                // of one example's labels
  std::vector<float> outputs = {};            // of each example in turn
  std::vector<std::string> class_names = {};  // of each class, or else of the negative and the positive one
  std::vector<std::string> label_names = {};  // of each output, if there are several and a table named them
  std::function<std::string(int64_t example)> locate;  // may be empty
  Scans scans = {};                                    // if the examples are their tiles
};

Predicted predict(const PredictOptions& options);

// The first throws bad input if an example has a prediction for each of its positions.
std::string predictions_csv(const Predicted& predicted);
std::string predictions_npz(const Predicted& predicted);

}  // namespace covey
