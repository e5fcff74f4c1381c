#include "workers/client_folders.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace covey::workers {
namespace {

constexpr int64_t kLongestLog = 8 * kMiB;
constexpr size_t kLinesShown = 20;
constexpr size_t kLongestLineShown = 500;

}  // namespace

Path ClientFolders::state_dir(int client) const {
  Path folder = root_ / clients_.name(client) / "state";
  if (!std::filesystem::is_directory(folder)) make_folder(folder);
  return folder;
}

void ClientFolders::append(int client, std::string_view text) {
  if (echoes_) (void)std::fwrite(text.data(), 1, text.size(), stderr);
  const Path path = log(client);
  try {
    const File file(path, File::Mode::Append);
    file.write(text);
    if (file.size() < kLongestLog) return;
    std::filesystem::rename(path, path.parent_path() / "log-earlier.txt");
    File(path, File::Mode::Replace).write("--- continued from log-earlier.txt ---\n");
    if (!warned_.insert(client).second) return;
    log::warning(fmt::format("client {} has printed over {}, so its log keeps only the latest part",
                             in_quotes(clients_.name(client)), format_bytes(kLongestLog)),
                 last_lines(text));
  } catch (const std::exception& problem) {
    if (warned_.insert(client).second) log::warning(problem.what());
  }
}

std::vector<std::string> last_lines(std::string_view output) {
  std::vector<std::string> lines;
  for (std::string line : split(output, '\n')) {
    for (size_t colour = 0; (colour = line.find("\x1b[", colour)) != std::string::npos;) {
      line.erase(colour,
                 std::min(line.find_first_not_of("0123456789;?", colour + 2), line.size()) + 1 - colour);
    }
    line.erase(line.find_last_not_of(" \t\r") + 1);
    line.erase(0, line.rfind('\r') + 1);
    if (line.size() > kLongestLineShown) line = line.substr(0, kLongestLineShown) + "...";
    if (!line.empty()) lines.push_back(line);
  }
  lines.erase(lines.begin(), lines.end() - std::min(std::ssize(lines), std::ptrdiff_t{kLinesShown}));
  return lines;
}

}  // namespace covey::workers
