// Tables whose rows name image files, with their labels or masks, and their clients.
#pragma once

#include "data/gather.h"
#include "data/images/image_list.h"
#include "data/table/form.h"

namespace covey {

// Whether the job says so, or a column that it does not leave out holds the names of images.
bool lists_images(const TableText& table, const SplitSource& source);

class ImageTables {
 public:
  explicit ImageTables(const SplitSource& source);

  // The files are looked for in `folder`, unless the job names another. `client` is as TableCollector's.
  void read(const TableText& table, const Path& folder, const std::string& client);

  Split finish() &&;

 private:
  void choose_columns(const OpenTable& open, const std::string& file);
  Column labels() const;

  const SplitSource& source_;
  ImageList list_;
  Names clients_;
  std::vector<std::string> labels_;  // of each row in turn
  std::vector<std::string> places_;
  Reading reading_;
};

}  // namespace covey
