#include "doctor/python_environment.h"

#include <algorithm>

#include "base/text.h"

namespace covey::doctor {
namespace {

// "python3.11", from the first of these that says it.
std::string library_folder_name(const Tree& tree, const Path& program, const Path& prefix,
                                const std::string& settings) {
  std::vector<Version> found{
      Version::at_start(field_of(settings, "version", '=')),
      Version::at_start(field_of(settings, "version_info", '=')),
      Version::after(tree.real(program).value_or(program).filename().string(), "python")};
  for (const Path& folder : {prefix / "lib", prefix / "local/lib"}) {
    for (const Path& library : tree.list(folder, "python3.*")) {
      found.push_back(Version::after(library.filename().string(), "python"));
    }
  }
  std::erase_if(found, [](const Version& version) { return version.parts.size() < 2; });
  const std::string name = "python" + (found.empty() ? "3" : found.front().minor_release().text);
  // A build without the global lock.
  return !tree.exists(prefix / "lib" / name) && tree.exists(prefix / "lib" / (name + "t")) ? name + "t"
                                                                                           : name;
}

void add_site(const Tree& tree, const Path& folder, bool reads_paths, std::vector<Path>& sites) {
  const auto is_same = [&](const Path& other) { return tree.real(other) == tree.real(folder); };
  if (!tree.is_folder(folder) || std::ranges::any_of(sites, is_same)) return;
  sites.push_back(tree.absolute(folder).lexically_normal());
  for (const Path& file : reads_paths ? tree.list(folder, "*.pth") : std::vector<Path>()) {
    for (const std::string& line : split(tree.text(file), '\n')) {
      if (!trimmed(line).empty() && !line.starts_with('#') && !line.starts_with("import ")) {
        add_site(tree, folder / trimmed(line), false, sites);
      }
    }
  }
}

void add_sites_of(const Tree& tree, const Path& prefix, const std::string& name, std::vector<Path>& sites) {
  // Debian's, Fedora's and Python's own.
  for (const char* library : {"local/lib64", "local/lib", "lib64", "lib"}) {
    if (library == std::string("lib64") && tree.real(prefix / "lib64") == tree.real(prefix / "lib")) continue;
    for (const Path& folder :
         {Path(name) / "site-packages", Path(name) / "dist-packages", Path("python3/dist-packages")}) {
      add_site(tree, prefix / library / folder, true, sites);
    }
  }
}

Distribution read_distribution(const Tree& tree, const Path& folder) {
  const std::string stem = folder.stem();
  const size_t dash = stem.rfind('-');
  Distribution distribution{lower_case(stem.substr(0, dash)), stem.substr(dash + 1), folder};
  std::ranges::replace(distribution.name, '_', '-');
  if (!distribution.name.starts_with("nvidia-")) return distribution;
  for (const std::string& line : split(tree.text(folder / "RECORD"), '\n')) {
    const std::vector<std::string> fields = split(trimmed(line), ',');
    if (fields[0].find(".so") != std::string::npos) {
      distribution.libraries[distribution.site() / fields[0]] = parse_integer(fields.back()).value_or(-1);
    }
  }
  return distribution;
}

}  // namespace

int Distribution::cuda_major() const {
  if (const Version suffix = Version::after(name.substr(name.rfind('-') + 1), "cu"); suffix.part(0) >= 10) {
    return suffix.part(0);
  }
  // From CUDA 13, most have no suffix and share one folder.
  return libraries.empty()
             ? 0
             : Version::after(libraries.begin()->first.parent_path().parent_path().filename().string(), "cu")
                   .part(0);
}

const Distribution* PythonEnvironment::find(const std::string& name) const {
  const auto found = std::ranges::find(distributions, name, &Distribution::name);
  return found != distributions.end() ? &*found : nullptr;
}

std::string PythonEnvironment::pip() const {
  return uses_uv ? "VIRTUAL_ENV=" + shell_word(prefix.string()) + " uv pip"
                 : shell_word(program.string()) + " -m pip";
}

std::optional<Path> find_program(const Tree& tree, const std::string& name, const Environment& environment) {
  if (name.find('/') != std::string::npos) {
    const Path path = tree.absolute(name).lexically_normal();
    return !tree.is_folder(path) && std::ranges::count(tree.list(path.parent_path()), path) > 0
               ? std::optional(path)
               : std::nullopt;
  }
  for (const std::string& folder :
       split(environment.contains("PATH") ? environment.at("PATH") : "/usr/local/bin:/usr/bin:/bin", ':')) {
    if (tree.is_file(Path(folder) / name)) return tree.absolute(Path(folder) / name).lexically_normal();
  }
  return std::nullopt;
}

PythonEnvironment gather_python(const Tree& tree, const Path& program, const Environment& environment) {
  PythonEnvironment python;
  python.program = program;
  const Path beside = program.parent_path().parent_path();
  const bool is_venv = tree.exists(beside / "pyvenv.cfg");
  const std::string settings = tree.text(beside / "pyvenv.cfg");
  const Path home = field_of(settings, "home", '=');
  const Path base = (!home.empty() ? home : tree.real(program).value_or(program).parent_path()).parent_path();
  // A conda environment's Python is its own, but an unpacked tree may have lost that file to a link.
  python.prefix = is_venv || tree.exists(beside / "conda-meta") ? beside : base;
  const bool is_system = python.prefix == "/" || python.prefix == "/usr" || python.prefix == "/usr/local";
  python.kind = is_venv                                     ? "venv"
                : tree.exists(python.prefix / "conda-meta") ? "conda"
                : is_system                                 ? "system"
                                                            : "standalone";
  python.uses_uv = !field_of(settings, "uv", '=').empty();

  const std::string name = library_folder_name(tree, program, python.prefix, settings);
  const std::string user_base = environment.contains("PYTHONUSERBASE")
                                    ? environment.at("PYTHONUSERBASE")
                                    : value_of(environment, "HOME") + "/.local";
  const bool has_user_site = value_of(environment, "PYTHONNOUSERSITE").empty() && user_base != "/.local";
  const Path user_site = has_user_site ? Path(user_base) / "lib" / name / "site-packages" : Path();
  for (const std::string& folder : split(value_of(environment, "PYTHONPATH"), ':')) {
    if (!folder.empty()) add_site(tree, folder, false, python.sites);
  }
  if (is_venv) add_sites_of(tree, python.prefix, name, python.sites);
  if (!is_venv || lower_case(field_of(settings, "include-system-site-packages", '=')) == "true") {
    if (has_user_site) add_site(tree, user_site, true, python.sites);
    add_sites_of(tree, is_venv ? base : python.prefix, name, python.sites);
  }
  python.own_site = python.kind == "system" ? user_site : python.prefix / "lib" / name / "site-packages";
  for (const Path& site : python.sites) {
    for (const Path& folder : tree.list(site, "*.dist-info")) {
      python.distributions.push_back(read_distribution(tree, folder));
    }
    // Where auditwheel puts them.
    for (const Path& folder : tree.list(site, "*.libs")) {
      std::ranges::copy(tree.list(folder, "libnv*.so*"), std::back_inserter(python.carried_libraries));
    }
  }
  return python;
}

}  // namespace covey::doctor
