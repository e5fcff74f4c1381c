// The parts of a report's page. One with nothing to show is empty.
#pragma once

#include <span>

#include "record/report/comparison.h"
#include "record/report/history.h"
#include "record/report/html.h"

namespace covey::report {

// Of one run, or comparing several.
Html overview_section(std::span<const History> runs);
Html curves_section(std::span<const History> runs);
Html time_section(std::span<const History> runs);

Html comparison_section(const Comparison& comparison);
void write_comparison_files(const Comparison& comparison, const Path& folder);

Html worst_clients_section(const History& run);
Html holdings_section(const History& run);
Html timeline_section(const History& run);
Html devices_section(const History& run);
Html drops_section(const History& run);
Html privacy_section(const History& run);
Html job_section(const History& run);

}  // namespace covey::report
