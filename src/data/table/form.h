// Works out how a table is written, from its first rows. What could be read in two ways is refused.
#pragma once

#include "data/source.h"
#include "data/table/rows.h"

namespace covey {

struct OpenTable {
  TableForm form;
  std::vector<std::string> names;  // of the columns: from the header, or else their numbers
  TableRows rows;                  // at the first row of data
};

// Finds the delimiter, the header and any title above it. The result points into `table`.
OpenTable open_table(const TableText& table, const SplitSource& source);

// The decimal mark that the chosen columns use.
char find_decimal(const TableText& table, const OpenTable& open, const Fields& fields);

// In lower case.
bool is_usual_label_name(const std::string& name);

}  // namespace covey
