// Decides which columns of a table are features, labels and the client.
#pragma once

#include "data/source.h"
#include "data/table/form.h"

namespace covey {

// In all that the job does not state, follows `earlier`, which is null for the first table read.
Fields choose_fields(const OpenTable& table, const std::string& file, const SplitSource& source,
                     const Reading* earlier);

// For columns that a server chose.
void refuse_unnamed(const std::vector<Field>& features, const std::string& file);

// In any letter case. The second also takes a number from 1, and throws bad input if there is no such column.
std::optional<Field> column_named(const OpenTable& table, const std::string& file, const std::string& name);
Field stated_column(const OpenTable& table, const std::string& file, const std::string& name);

}  // namespace covey
