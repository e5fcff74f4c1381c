// Tables for spreadsheets.
#pragma once

#include <string>
#include <vector>

namespace covey {

// In quotes if need be, and with an apostrophe before what a spreadsheet would take for a formula.
std::string csv_text(const std::string& text);

// Of cells that are numbers, or that `csv_text` has made. With its line end.
std::string csv_row(const std::vector<std::string>& cells);

}  // namespace covey
