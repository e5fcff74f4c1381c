// Turns the rows of tables into examples.
#pragma once

#include <map>
#include <set>

#include "base/error.h"
#include "data/gather.h"
#include "data/split.h"
#include "data/table/cells.h"
#include "data/table/feature_column.h"
#include "data/table/form.h"

namespace covey {

class TableCollector {
 public:
  explicit TableCollector(const SplitSource& source);

  // `client` owns the rows unless a column says who does. It is empty if nobody is known to.
  void read(const TableText& table, const std::string& client);

  Split finish() &&;

 private:
  struct Place {
    int32_t file;
    int64_t line;
  };

  void make_columns();
  void look_over(TableRows rows);
  void check_width() const;
  bool is_complete() const;
  bool lacks_label(const Field& field) const;
  void add_features();
  void add_label(const Field& field);
  const std::string& cell(const Field& field) const { return row_.cells[field.index]; }
  Error fault(const Field& field, const std::string& problem, const std::string& hint) const;

  const SplitSource& source_;
  std::set<std::string> class_names_;
  std::map<double, std::string> numbered_classes_;
  Split split_;
  Names clients_;
  Names text_labels_;
  std::string first_label_;  // for messages
  std::vector<std::string> files_;
  std::vector<int64_t> file_rows_;
  std::vector<Place> places_;
  std::vector<FeatureColumn> columns_;
  std::optional<bool> has_numbered_labels_;

  // Of the table being read.
  TableForm form_;
  NumberStyle style_;
  Fields fields_;
  TableRow row_;
};

}  // namespace covey
