// The doctor's part in starting someone's program.
#pragma once

#include "base/error.h"
#include "doctor/diagnosis.h"

namespace covey::doctor {

// The Python that a name stands for. A wrapper, such as one of pyenv's, is run and asked.
std::optional<Path> find_python(const Tree& tree, const std::string& name, const Environment& environment);

// With the links made that its changes need. If they cannot be made, this says so and does without them.
Diagnosis diagnose_and_link(Facts& facts);

// For a command that would start in this folder. Its Python is the command itself, its script's interpreter,
// or else the one on PATH.
Diagnosis diagnose_command(const std::vector<std::string>& command, const Path& folder,
                           const Environment& environment);

// Says what the changes are, and why.
void announce_repair(const Diagnosis& diagnosis);

// The error, with the doctor's first finding about this machine as its hint, if there is one.
Error with_finding(const Error& error, const std::string& otherwise);

}  // namespace covey::doctor
