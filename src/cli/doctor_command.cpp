#include "app/examine.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/doctor_report.h"

namespace covey {

int doctor_command(const DoctorOptions& options, bool json) {
  const Examination found = examine(options);
  // The fault that an undo brings back is no failure of the undo.
  if (!options.undo || json) print_diagnosis(*found.facts, found.diagnosis, found.changed, json);
  return !options.undo && doctor::first_error(found.diagnosis.findings) != nullptr ? kExitFailed : 0;
}

}  // namespace covey
