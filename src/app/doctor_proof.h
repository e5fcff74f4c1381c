// The doctor's live proof. Each part runs in a child process with a time limit, so that a crash or a hang
// is a finding.
#pragma once

#include "doctor/diagnosis.h"

namespace covey {

// The hidden flag of `covey doctor` under which it is that child, for Covey's own kernels.
constexpr const char* kProveKernelsFlag = "--prove-kernels";

// Returns what that child must print.
std::string prove_kernels_here();

// Diagnoses, and proves. A proof that passes outranks the rules: it can show a GPU
// that the files do not, and makes a warning of an error that it contradicts.
doctor::Diagnosis diagnose_and_prove(doctor::Facts& facts, double seconds);

}  // namespace covey
