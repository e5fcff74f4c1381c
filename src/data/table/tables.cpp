#include "data/folders.h"
#include "data/formats/formats.h"
#include "data/recognise.h"
#include "data/table/collector.h"
#include "data/table/image_table.h"

namespace covey {

Split read_tables(const FileSet& files, const SplitSource& source) {
  const std::vector<std::string> clients = files.is_collection && source.client.empty()
                                               ? client_names(files.paths)
                                               : std::vector<std::string>(files.paths.size());
  TableCollector collector(source);
  std::optional<ImageTables> images;
  for (size_t index = 0; index < files.paths.size(); ++index) {
    const Path& path = files.paths[index];
    const TableText table = read_table_text(path, files.content_of(path));
    const Path noted = files.content_of(path).parent_path() / "folder.txt";
    const Path folder = names_function(path) ? Path(read_file(noted)) : path.parent_path();
    if (index == 0 && lists_images(table, source)) images.emplace(source);
    images ? images->read(table, folder, clients[index]) : collector.read(table, clients[index]);
  }
  return images ? std::move(*images).finish() : std::move(collector).finish();
}

}  // namespace covey
