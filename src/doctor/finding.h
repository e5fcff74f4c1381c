// One thing that the doctor has to say.
#pragma once

#include "doctor/changes.h"

namespace covey::doctor {

enum class Severity { Error, Warning, Note };

struct Finding {
  std::string code;
  Severity severity = Severity::Error;
  std::string message;                // the cause, in a sentence
  std::vector<std::string> evidence;  // files, and the names of variables
  std::string fix;
  std::string module = {};  // of the framework that it concerns; empty for the machine

  // What the repair may try, the least intrusive first, and the separate faults that it counts.
  std::vector<Change> remedies = {};
  std::vector<std::string> parts = {""};

  bool is_repaired = false;  // by the diagnosis's changes
  bool is_silent = false;    // a program may run in spite of it, so a proof does not clear it
};

using Findings = std::vector<Finding>;

}  // namespace covey::doctor
