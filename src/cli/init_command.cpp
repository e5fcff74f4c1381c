#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "job/document.h"

namespace covey {
namespace {

struct Template {
  std::string_view name;
  std::string_view job;
};

constexpr Template kTemplates[] = {
#include "templates.inc"  // made from examples/ by the build
};

// Otherwise every job would be called "job", and --resume could take another's run.
std::string named(std::string_view job, const std::string& name) {
  constexpr size_t kLongestTaken = 64;
  std::string text(job);
  if (text.find("\nname:") != std::string::npos || name.empty() || name.size() > kLongestTaken) return text;
  Document line = Document::map();
  line.set("name", Document::scalar(printable(name)));
  return text.insert(text.find('\n') + 1, line.to_yaml() + "\n");
}

}  // namespace

std::vector<std::string> template_names() {
  std::vector<std::string> names;
  for (const Template& entry : kTemplates) names.emplace_back(entry.name);
  return names;
}

void init_command(const Path& folder, const std::string& template_name) {
  const auto* chosen = std::ranges::find(kTemplates, template_name, &Template::name);
  if (chosen == std::end(kTemplates)) {
    throw bad_input(fmt::format("--template: there is no template {}", in_quotes(template_name)),
                    "use " + join(template_names(), " or "));
  }
  make_folder(folder);
  const Path file = folder / "job.yaml";
  if (std::filesystem::exists(file)) {
    throw bad_input(fmt::format("{} already exists", file.string()),
                    "choose another folder, or remove that file");
  }
  write_atomically(file, named(chosen->job, std::filesystem::canonical(folder).filename()));
  fmt::print("{}\n", printable(file.string()));
  log::note("run it with: covey run " + shell_word(file.string()));
}

}  // namespace covey
