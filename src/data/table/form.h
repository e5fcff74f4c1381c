// Works out how a table is written, from its first rows. What could be read in two ways is refused.
#pragma once

#include "data/source.h"
#include "data/table/cells.h"
#include "data/table/rows.h"

namespace covey {

struct OpenTable {
  TableForm form;
  std::vector<std::string> names;  // of the columns: from the header, or else their numbers
  TableRows rows;                  // at the first row of data
};

// Finds the delimiter, the header and any title above it. The result points into `table`.
OpenTable open_table(const TableText& table, const SplitSource& source);

// How the chosen columns write their numbers.
NumberStyle find_number_style(const TableText& table, const OpenTable& open, const Fields& fields);

// 0 unless its rows are of equal length and hold numbers, as those of notes do not.
int width_as_table(const Path& path);

// In lower case.
bool is_usual_label_name(const std::string& name);

}  // namespace covey
