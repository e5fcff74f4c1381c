#pragma once

namespace covey {

// Call first in main.
void set_up_process();

}  // namespace covey
