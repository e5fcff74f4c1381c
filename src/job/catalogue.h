// What a job may name, which the layers above this one define.
#pragma once

#include <functional>

#include "job/job_key.h"

namespace covey {

struct Job;

struct Catalogue {
  Words models;  // the built-in ones
  std::vector<KeyChoice> algorithms;
  // Throws bad input if what a job names cannot be combined.
  std::function<void(const Job&)> check;
};

}  // namespace covey
