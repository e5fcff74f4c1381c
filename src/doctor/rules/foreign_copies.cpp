// Libraries from another install that get into a process without hiding any file of the framework's own.
#include <fmt/core.h>

#include <algorithm>

#include "doctor/cudnn_parts.h"
#include "doctor/link_folders.h"
#include "doctor/nvidia_files.h"
#include "doctor/rules/rules.h"

namespace covey::doctor {
namespace {

std::string with_release(const Facts& facts, const Path& file) {
  const Version release = release_of(facts, file);
  return release ? fmt::format("{} ({})", file.string(), release.text) : file.string();
}

Finding hole_in_cudnn(const Setup& setup, const Startup& startup, const Loaded& cudnn, const Loaded& file) {
  const Facts& facts = setup.facts;
  const std::string part = stem_of(file.path) + ".so";
  const std::string name = fmt::format("{}.{}", part, Version::after(cudnn.elf->soname, ".so.").part(0));
  Finding finding{
      "library-mixed",
      Severity::Error,
      fmt::format("{} uses {}, which lacks {}, and so gets {} from another cuDNN, by {}. Parts of "
                  "two releases do not work together.",
                  startup.framework->title, with_release(facts, cudnn.path), name,
                  with_release(facts, file.path), file.source),
      evidence_of(file),
      install_libraries(facts, *startup.framework, "cudnn"),
      startup.module(),
      {},
      {name}};
  finding.evidence.push_back(cudnn.path);
  const std::vector<const Distribution*> wheels = owners_of(facts, cudnn.path);
  const bool was_left_out = wheels.size() == 1 && !wheels[0]->libraries.empty() &&
                            std::ranges::none_of(wheels[0]->libraries, [&](const auto& listed) {
                              return listed.first.filename() == name;
                            });
  if (!was_left_out) return finding;
  const Version release = Version::at_start(wheels[0]->version);
  finding.fix = fmt::format("{} install --upgrade --no-deps '{}>{},<{}'; or remove the other cuDNN",
                            facts.python.pip(), wheels[0]->name, release.text, release.part(0) + 1);
  // cuDNN does without an engine that its wheel left out, so it is enough that the search finds none.
  if (name.starts_with("libcudnn_engines_")) {
    finding.remedies = ways_round(startup, file.path, {}, facts.tree);
    finding.remedies.push_back(with_link_folder({Change::Kind::Prepend, "LD_LIBRARY_PATH", ""},
                                                facts.links_home,
                                                {{name, kNullDevice}, {part, kNullDevice}}));
  }
  return finding;
}

// Where a name gives no release, files of one size are taken to be one build.
bool are_other_builds(const Facts& facts, const Path& one, const Path& other) {
  const auto [first, second] = std::pair(release_of(facts, one), release_of(facts, other));
  return first && second ? first.minor_release() != second.minor_release()
                         : facts.tree.map(one).bytes.size() != facts.tree.map(other).bytes.size();
}

// A file that was linked to `meant`, and whose calls the loader gives to `first`. Null if there is none.
const Loaded* misled_caller(const Process& process, const Loaded& first, const Loaded& meant) {
  if (!first.is_global) return nullptr;
  for (const Loaded& file : process.loaded()) {
    if (file.elf == nullptr || &file < &first) continue;
    const auto is_meant = [&](std::string_view name) { return process.find(std::string(name)) == &meant; };
    const auto is_taken = [&](const ElfFile::Import& symbol) { return first.elf->defines(symbol); };
    if (std::ranges::any_of(file.elf->needed, is_meant) && std::ranges::any_of(file.elf->imports, is_taken)) {
      return &file;
    }
  }
  return nullptr;
}

// Their output must suit the rest of one release. Many wheels carry a second cudart, and that does no harm.
bool is_runtime_compiler(const Path& file) {
  return stem_of(file) == "libnvrtc" || stem_of(file) == "libnvJitLink";
}

Finding second_copy(const Setup& setup, const Startup& startup, const Path& first, const Path& second) {
  const Path& hashed = has_hashed_name(second) ? second : first;
  return {"library-duplicated",
          Severity::Warning,
          fmt::format("{} gets {}, and {} is another release of it. The hash in one name lets a process load "
                      "both, and calls meant for one can then reach the other.",
                      startup.framework->title, with_release(setup.facts, first),
                      with_release(setup.facts, second)),
          {first, second},
          fmt::format("install a build of the package that holds {} for CUDA {}, or keep the two in separate "
                      "processes",
                      hashed.string(), startup.framework->cuda.text),
          startup.module(),
          {},
          {second}};
}

void check_loaded_pair(const Setup& setup, const Startup& startup, const Loaded& first, const Loaded& second,
                       Findings& findings) {
  if (stem_of(first.path) != stem_of(second.path) ||
      !(has_hashed_name(first.path) || has_hashed_name(second.path)) ||
      !are_other_builds(setup.facts, first.path, second.path)) {
    return;
  }
  Finding finding = second_copy(setup, startup, first.path, second.path);
  if (const Loaded* caller = misled_caller(startup.process, first, second)) {
    finding.severity = Severity::Error;
    finding.message = fmt::format(
        "In {}, {} is linked to {}, but its calls go to {}, which loads first, by {}.",
        startup.framework->title, caller->path.filename().string(), with_release(setup.facts, second.path),
        with_release(setup.facts, first.path), first.source);
    finding.evidence.push_back(caller->path);
    if (first.source.starts_with("LD_")) finding.evidence.push_back(first.source);
    finding.remedies = ways_round(startup, first.path, {}, setup.facts.tree);
  } else if (!is_runtime_compiler(first.path)) {
    return;
  }
  findings.push_back(finding);
}

// Those that another package loads when it is imported beside the framework.
void check_carried_copies(const Setup& setup, const Startup& startup, Findings& findings) {
  const Facts& facts = setup.facts;
  for (const Path& carried : facts.python.carried_libraries) {
    if (!is_runtime_compiler(carried) || !has_hashed_name(carried) ||
        startup.process.find(carried) != nullptr) {
      continue;
    }
    // The symbols of two major releases have different versions, and so stay apart.
    const int major = startup.framework->cuda.part(0);
    if (Version::after(carried.filename().string(), ".so.").part(0) != major) continue;
    std::vector<Path> own = wheel_copies(facts, stem_of(carried) + ".so.*", major);
    for (const Loaded& file : startup.process.loaded()) {
      if (stem_of(file.path) == stem_of(carried)) own = {file.path};
    }
    if (!own.empty() && are_other_builds(facts, own.front(), carried)) {
      findings.push_back(second_copy(setup, startup, own.front(), carried));
    }
  }
}

}  // namespace

void check_cudnn_holes(const Setup& setup, Findings& findings) {
  const Facts& facts = setup.facts;
  for (const Startup& startup : setup.frameworks()) {
    for (const Loaded& file : startup.process.loaded()) {
      if (!fills_hole_in_cudnn(facts, startup.process, file)) continue;
      const Loaded& cudnn = *find_cudnn(startup.process);
      const Version release = release_of(facts, file.path);
      const int major = cuda_major_of(facts, file.path);
      const bool is_its_like = release && !are_other_releases(release, release_of(facts, cudnn.path)) &&
                               (major == 0 || major == startup.framework->cuda.part(0));
      if (!is_its_like) findings.push_back(hole_in_cudnn(setup, startup, cudnn, file));
    }
  }
}

void check_second_copies(const Setup& setup, Findings& findings) {
  for (const Startup& startup : setup.frameworks()) {
    std::vector<const Loaded*> nvidias;
    for (const Loaded& file : startup.process.loaded()) {
      if (file.elf == nullptr || part_of(file.path).empty()) continue;
      for (const Loaded* first : nvidias) check_loaded_pair(setup, startup, *first, file, findings);
      nvidias.push_back(&file);
    }
    check_carried_copies(setup, startup, findings);
  }
}

}  // namespace covey::doctor
