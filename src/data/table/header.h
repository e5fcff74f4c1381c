// Tells a table's title, header and data apart.
#pragma once

#include "data/source.h"
#include "data/table/rows.h"

namespace covey {

struct TableStart {
  int row = 0;  // any rows before it are a title
  bool is_header = false;
  bool has_units = false;  // in a row of their own, below the header
};

// `sample` is the table's first rows, at least one. Throws bad input if it is not plain where the data
// starts.
TableStart find_start(const std::vector<TableRow>& sample, const SplitSource& source,
                      const std::string& file);

}  // namespace covey
