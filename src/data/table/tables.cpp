#include "base/text.h"
#include "data/folders.h"
#include "data/formats/formats.h"
#include "data/table/collector.h"

namespace covey {

Split read_tables(const FileSet& files, const SplitSource& source) {
  const std::vector<std::string> clients = files.is_collection && source.client.empty()
                                               ? client_names(files.paths)
                                               : std::vector<std::string>(files.paths.size());
  TableCollector collector(source);
  for (size_t index = 0; index < files.paths.size(); ++index) {
    collector.read(files.paths[index], clients[index]);
  }
  return std::move(collector).finish();
}

}  // namespace covey
