#include <set>

#include "base/text.h"
#include "data/folders.h"
#include "data/formats/formats.h"
#include "data/table/collector.h"

namespace covey {
namespace {

// The files' names without their extensions or, as for a/train.csv and b/train.csv, their folders' names.
std::vector<std::string> client_names(const std::vector<Path>& paths) {
  for (const bool by_folder : {false, true}) {
    std::vector<std::string> names;
    names.reserve(paths.size());
    for (const Path& path : paths)
      names.push_back(by_folder ? path.parent_path().filename().string() : stem_of(path));
    if (std::set(names.begin(), names.end()).size() == names.size()) return names;
  }
  throw bad_input(
      fmt::format(
          "each file is a client, but neither the names nor the folders of {} and the others all differ",
          printable(paths[0].string())),
      "list each file once, and give each a name of its own");
}

}  // namespace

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
