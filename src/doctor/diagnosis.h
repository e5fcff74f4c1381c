// From facts to findings, and to the smallest change of environment that repairs what can be.
#pragma once

#include "doctor/facts.h"
#include "doctor/finding.h"

namespace covey::doctor {

struct Diagnosis {
  Findings findings;  // errors first, and among them causes before their effects
  std::vector<Change> changes;
};

Diagnosis diagnose(const Facts& facts);

// How bad things are after some changes: 0 if there is no error or warning.
int badness(const Facts& facts, const std::vector<Change>& changes = {});

void sort_by_severity(Findings& findings);

enum class Among { All, Unrepaired };

// Null if there is none.
const Finding* first_error(const Findings& findings, Among among = Among::All);

}  // namespace covey::doctor
