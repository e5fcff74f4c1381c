// What `--explain`, `--profile`, `--check` and `covey tune` print.
#pragma once

#include "app/inspect.h"

namespace covey {

void print_work_report(const WorkReport& report);

// On one line.
void print_work_json(const WorkReport& report);

void print_check(const CheckReport& report);
void print_tuning(const TuningReport& report);

}  // namespace covey
