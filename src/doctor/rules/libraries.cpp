// Whether each framework gets NVIDIA's libraries, in releases that work together.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "doctor/cudnn_parts.h"
#include "doctor/nvidia_files.h"
#include "doctor/rules/rules.h"

namespace covey::doctor {
namespace {

using Kind = LoadProblem::Kind;

std::vector<Path> copies_for(const Setup& setup, const Startup& startup, const std::string& name) {
  return all_copies(setup.facts, name, startup.framework->cuda.part(0));
}

// With those that would need a link to give them that name.
std::vector<Path> copies_under_any_name(const Setup& setup, const Startup& startup, const std::string& name) {
  const Framework& framework = *startup.framework;
  std::vector<Path> copies = copies_for(setup, startup, name);
  std::ranges::copy(renamed_copies(setup.facts, name, framework.cuda.part(0), framework.folder / "lib"),
                    std::back_inserter(copies));
  return copies;
}

std::vector<Change> ways_to_get(const Setup& setup, const Startup& startup, const std::string& name,
                                const Path& bad, std::vector<Path> copies) {
  const auto renamed = std::stable_partition(copies.begin(), copies.end(),
                                             [&](const Path& copy) { return copy.filename() == name; });
  std::vector<Change> ways = ways_round(startup, bad, {copies.begin(), renamed}, setup.facts.tree);
  for (auto copy = renamed; copy != copies.end(); ++copy) ways.push_back(give_name(setup.facts, name, *copy));
  return ways;
}

// Says where a better copy is, if there is one.
Finding wrong_copy(const Setup& setup, const Startup& startup, const Loaded& file, const char* code,
                   const std::string& complaint, const std::function<bool(const Path&)>& is_better) {
  const std::string name = file.path.filename();
  std::vector<Path> better = copies_under_any_name(setup, startup, name);
  std::erase_if(
      better, [&](const Path& copy) { return setup.facts.tree.real(copy) == file.real || !is_better(copy); });
  Finding finding{
      better.empty() ? code : "library-shadowed",
      Severity::Error,
      fmt::format("{} gets {}, by {}, which {}{}.", startup.framework->title, file.path.string(), file.source,
                  complaint, better.empty() ? "" : "; it hides " + better.front().string()),
      evidence_of(file),
      install_libraries(setup.facts, *startup.framework, part_of(name)),
      startup.module(),
      ways_to_get(setup, startup, name, file.path, better),
      {name}};
  if (!better.empty()) finding.evidence.push_back(better.front());
  return finding;
}

void add_once(Findings& findings, Finding finding) {
  const auto is_same = [&](const Finding& other) {
    return other.module == finding.module && other.parts == finding.parts;
  };
  if (std::ranges::none_of(findings, is_same)) findings.push_back(std::move(finding));
}

void report_missing(const Setup& setup, const Startup& startup, const std::set<std::string>& names,
                    const std::set<std::string>& wanting, Findings& findings) {
  const Framework& framework = *startup.framework;
  Finding unreached{"library-not-found", Severity::Error, "", {}, "", framework.module, {}, {}};
  Finding absent{"library-missing", Severity::Error, "", {}, "", framework.module, {}, {}};
  for (const std::string& name : names) {
    const std::vector<Path> copies = copies_under_any_name(setup, startup, name);
    Finding& finding = copies.empty() ? absent : unreached;
    finding.parts.push_back(name);
    finding.evidence.push_back(copies.empty() ? name : copies.front().string());
    for (const Change& way : ways_to_get(setup, startup, name, {}, copies)) {
      finding.remedies.push_back(way);
    }
  }
  absent.message = fmt::format("{} needs {}, and no copy for CUDA {} is installed.", framework.title,
                               join(absent.parts), framework.cuda.part(0));
  const std::string part = absent.parts.size() == 1 ? part_of(absent.parts[0]) : "";
  const bool is_systems = std::ranges::all_of(absent.parts, [](const std::string& name) {
    return part_of(name).empty() || part_of(name) == "driver";
  });
  absent.fix = is_systems ? "install the system's package that has " + join(absent.parts)
                          : install_libraries(setup.facts, framework, part);
  unreached.message = fmt::format("{} needs {}, which {} installed, but not where it looks.", framework.title,
                                  join(unreached.parts), unreached.parts.size() == 1 ? "is" : "are");
  unreached.fix = install_libraries(setup.facts, framework, "");
  for (Finding* finding : {&absent, &unreached}) {
    finding->evidence.insert(finding->evidence.end(), wanting.begin(), wanting.end());
    if (!finding->parts.empty()) findings.push_back(*finding);
  }
}

void check_release_of(const Setup& setup, const Startup& startup, const Loaded& file, Findings& findings) {
  const Facts& facts = setup.facts;
  const Framework& framework = *startup.framework;
  const std::string part = part_of(file.path);
  const Version release = release_of(facts, file.path);
  if (const int major = cuda_major_of(facts, file.path); major != 0 && major != framework.cuda.part(0)) {
    const auto is_explained = [&](const Finding& other) {
      return other.code == "wheels-collide" && other.module == framework.module;
    };
    const bool follows_another =
        file.needed_by > 0 && cuda_major_of(facts, startup.process.loaded()[file.needed_by].path) == major;
    if (follows_another || std::ranges::any_of(findings, is_explained)) return;
    return add_once(findings,
                    wrong_copy(setup, startup, file, "library-mixed",
                               fmt::format("is for CUDA {} and not {}", major, framework.cuda.part(0)),
                               [](const Path&) { return true; }));
  }
  // All three check cuDNN's minor release. Only JAX checks the others.
  const Version least =
      framework.least.contains(part) && (part == "cudnn" || framework.kind == Framework::Kind::Jax)
          ? framework.least.at(part).minor_release()
          : Version();
  if (release && release.part(0) == least.part(0) && release < least) {
    return add_once(findings,
                    wrong_copy(setup, startup, file, "library-too-old",
                               fmt::format("is {}, where it needs {} or later", release.text, least.text),
                               [&](const Path& copy) { return release_of(facts, copy) >= least; }));
  }
  // The files of one part call each other's insides.
  const Loaded& main = *std::ranges::find_if(
      startup.process.loaded(), [&](const Loaded& other) { return part_of(other.path) == part; });
  const Version wanted = release_of(facts, main.path);
  const auto differs = [&](const Version& other) {
    return part == "cudnn" ? are_other_releases(other, wanted)
                           : other && wanted && other.minor_release() != wanted.minor_release();
  };
  if ((part != "cudnn" && part != "cublas") || !differs(release) || main.elf->soname == file.elf->soname) {
    return;
  }
  Finding finding = wrong_copy(
      setup, startup, file, "library-mixed",
      fmt::format("is {}, while its {} is {}", release.text, main.path.filename().string(), wanted.text),
      [&](const Path& copy) { return !differs(release_of(facts, copy)); });
  finding.parts = {part};
  add_once(findings, finding);
}

}  // namespace

void check_missing_libraries(const Setup& setup, Findings& findings) {
  for (const Startup& startup : setup.frameworks()) {
    const std::vector<LoadProblem>& problems = startup.process.problems();
    // With its own files unreadable, where it would look is unknown.
    const auto is_own_damage = [](const LoadProblem& problem) {
      return problem.kind == Kind::Damaged && part_of(problem.name).empty();
    };
    if (std::ranges::any_of(problems, is_own_damage)) continue;
    // A tree that holds only a part of a system is not blamed for lacking the rest.
    const bool is_whole = startup.process.find("libc.so.6") != nullptr;
    std::set<std::string> names;
    std::set<std::string> wanting;
    for (const LoadProblem& problem : problems) {
      if (problem.name == kDriverLibrary ||
          (part_of(problem.name).empty() && (!is_whole || part_of(problem.wanted_by).empty()))) {
        continue;
      }
      if (problem.kind == Kind::Missing) {
        names.insert(problem.name);
        if (problem.wanted_by.string().find(".so") != std::string::npos) wanting.insert(problem.wanted_by);
      } else if (problem.kind == Kind::Damaged) {
        const std::string name = Path(problem.name).filename();
        add_once(findings,
                 {"library-damaged",
                  Severity::Error,
                  fmt::format("{} would load {}, which is damaged.", startup.framework->title,
                              problem.file.string()),
                  {problem.file},
                  install_libraries(setup.facts, *startup.framework, part_of(name)),
                  startup.module(),
                  ways_round(startup, problem.file, copies_for(setup, startup, name), setup.facts.tree),
                  {name}});
      }
    }
    // cuDNN opens its parts by names that only its wheel's list gives.
    for (const Distribution& wheel : setup.facts.python.distributions) {
      if (wheel.name != fmt::format("nvidia-cudnn-cu{}", startup.framework->cuda.part(0))) continue;
      for (const auto& [file, size] : wheel.libraries) {
        if (!setup.facts.tree.exists(file) && startup.process.find(file.filename()) == nullptr) {
          names.insert(file.filename());
        }
      }
    }
    report_missing(setup, startup, names, wanting, findings);
  }
}

void check_symbols(const Setup& setup, Findings& findings) {
  for (const Startup& startup : setup.frameworks()) {
    for (const LoadProblem& problem : startup.process.problems()) {
      const bool is_symbol = problem.kind == Kind::NoSymbol;
      const std::string start = is_symbol ? library_of_symbol(problem.name)
                                : problem.kind == Kind::NoVersion && !part_of(problem.name).empty()
                                    ? problem.name
                                    : "";
      const std::vector<Loaded>& loaded = startup.process.loaded();
      const auto file = std::ranges::find_if(loaded, [&](const Loaded& other) {
        return other.path.filename().string().starts_with(start) && other.path != problem.wanted_by;
      });
      if (start.empty() || file == loaded.end() ||
          (is_symbol && file->elf->defines({problem.name, problem.version}))) {
        continue;
      }
      const auto has_it = [&](const Path& copy) {
        const ElfFile* elf = setup.facts.libraries.elf(copy);
        return elf != nullptr && (is_symbol ? elf->defines({problem.name, problem.version})
                                            : elf->has_version(problem.version));
      };
      Finding finding = wrong_copy(
          setup, startup, *file, "library-too-old",
          fmt::format("lacks the {} that {} needs", is_symbol ? problem.name : "version " + problem.version,
                      problem.wanted_by.filename().string()),
          has_it);
      finding.evidence.push_back(problem.wanted_by);
      add_once(findings, finding);
    }
  }
}

void check_releases(const Setup& setup, Findings& findings) {
  for (const Startup& startup : setup.frameworks()) {
    for (const Loaded& file : startup.process.loaded()) {
      // A second copy under one name is loaded, but never used.
      if (file.elf == nullptr ||
          (!file.elf->soname.empty() && startup.process.find(std::string(file.elf->soname)) != &file)) {
        continue;
      }
      const std::string part = part_of(file.path);
      if (!part.empty() && part != "driver" && !fills_hole_in_cudnn(setup.facts, startup.process, file)) {
        check_release_of(setup, startup, file, findings);
      }
    }
  }
}

}  // namespace covey::doctor
