// Whether the libcuda that loads is the driver's own, and new enough.
#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"
#include "doctor/gpu_models.h"
#include "doctor/nvidia_files.h"
#include "doctor/rules/rules.h"

namespace covey::doctor {
namespace {

bool is_in_folder(const Loaded& file, const char* name) {
  return std::ranges::count(file.path, name) + std::ranges::count(file.real, name) > 0;
}

Path nvml_of(const Startup& startup) {
  Process probe = startup.process;
  probe.open("libnvidia-ml.so.1");
  const Loaded* nvml = probe.find("libnvidia-ml.so.1");
  return nvml != nullptr ? nvml->path : Path();
}

bool is_stub(const Facts& facts, const Loaded& file) {
  // One that was copied out of its folder is small, has no release in its name, and names its source.
  const MappedFile mapped = facts.tree.map(file.real);
  const size_t size = mapped.bytes.size();
  return is_in_folder(file, "stubs") || (size > 40000 && size < 400000 && !release_of(facts, file.real) &&
                                         mapped.bytes.find("stub.c") != std::string_view::npos);
}

// NVIDIA's libcuda for running a newer CUDA on an older kernel driver. Some tools put it among the driver's
// own files.
bool is_compat(const Setup& setup, const Startup& startup, const Loaded& file) {
  if ((file.path.string() + file.real.string()).find("compat") != std::string::npos) return true;
  const Version& driver = setup.facts.host.driver;
  const Path nvml = nvml_of(startup);
  return driver && !nvml.empty() && release_of(setup.facts, nvml) == driver &&
         release_of(setup.facts, file.path).part(0) > driver.part(0);
}

// The CUDA that a compatibility library brings, or empty. Newer ones say it in a note near their start.
Version cuda_of_compat(const Facts& facts, const Loaded& file) {
  const MappedFile mapped = facts.tree.map(file.real);
  if (const Version noted = Version::after(mapped.bytes.substr(0, kMiB), "\"CUDA Version\"")) {
    return noted.minor_release();
  }
  for (const Toolkit& toolkit : facts.host.toolkits) {
    if (toolkit.version && facts.tree.real(toolkit.folder) == file.real.parent_path().parent_path()) {
      return toolkit.version.minor_release();
    }
  }
  return Version::after(file.real.parent_path().string(), "/cuda-");
}

// Empty if it suits this Jetson.
std::string complaint_on_jetson(const Setup& setup, const Startup& startup, const Loaded& file) {
  const Host& host = setup.facts.host;
  const Jetson& jetson = host.jetson.value();
  // Up to Orin, the board's libcuda is a kind of its own, with no driver's release in its name.
  const int capability = host.gpus.front().capability;
  const bool is_before_thor =
      capability > 0 ? capability < 100 : jetson.release && jetson.release < Version{38};
  const Version release = release_of(setup.facts, file.path);
  if (is_before_thor && release >= Version{300} && release != host.driver && !is_in_folder(file, "nvidia") &&
      !is_in_folder(file, "tegra")) {
    return "is for a server's driver, which cannot reach this Jetson's GPU";
  }
  if (!is_compat(setup, startup, file) || !jetson.cuda) return "";
  const Version cuda = cuda_of_compat(setup.facts, file);
  const auto needs_newer = [&](const Startup& other) { return other.framework->cuda > jetson.cuda; };
  if (cuda ? cuda > jetson.cuda : std::ranges::any_of(setup.frameworks(), needs_newer)) return "";
  return fmt::format(
      "is a compatibility library{}, and works only over an older CUDA; this Jetson's release "
      "has {} (error 803)",
      cuda ? " for CUDA " + cuda.text : "", jetson.cuda.text);
}

Path damaged_driver_file(const Process& process) {
  for (const LoadProblem& problem : process.problems()) {
    if (problem.kind == LoadProblem::Kind::Damaged && problem.name == kDriverLibrary) return problem.file;
  }
  return {};
}

Finding damaged_libcuda(const Setup& setup, const Path& file) {
  const Facts& facts = setup.facts;
  const Path real = facts.tree.real(file).value_or(file);
  const bool is_empty = facts.tree.is_file(file) && facts.tree.status(file).value().st_size == 0;
  Finding finding{
      "libcuda-damaged",
      Severity::Error,
      fmt::format("{} is {}, and the loader stops at it.{}", file.string(), is_empty ? "empty" : "damaged",
                  is_empty && facts.host.container
                      ? " An image keeps such files if it was built or committed with a GPU attached."
                      : ""),
      {file},
      facts.host.container
          ? fmt::format("delete {} from the image, and start it with NVIDIA's container toolkit",
                        real.string())
          : fmt::format("delete {}, install the driver's libraries again, and run: sudo ldconfig",
                        real.string())};
  if (real.filename() != file.filename()) finding.evidence.push_back(real);
  return finding;
}

// The driver's own file may be there, while the link that names it libcuda.so.1 is gone or leads astray.
void offer_unlinked_libcuda(const Facts& facts, const Path& damaged, Finding& finding) {
  std::vector<Path> folders = SystemLibraries::default_folders();
  std::ranges::copy(facts.libraries.configured_folders(), std::back_inserter(folders));
  if (!damaged.empty()) folders.push_back(damaged.parent_path());
  const std::string name = "libcuda.so." + (facts.host.jetson ? "1.1" : facts.host.driver.text);
  for (const Path& folder : folders) {
    if (facts.tree.map(folder / name).bytes.empty()) continue;
    finding.remedies.push_back(give_name(facts, kDriverLibrary, folder / name));
  }
}

Finding no_libcuda(const Setup& setup, const Startup& startup) {
  const Host& host = setup.facts.host;
  const Path nvml = nvml_of(startup);
  if (host.container && !nvml.empty() && all_copies(setup.facts, kDriverLibrary, 0).empty()) {
    return {"libcuda-missing",
            Severity::Error,
            "The container was given the driver's utility libraries but not its compute ones, so nvidia-smi "
            "works and CUDA does not.",
            {kDriverLibrary, nvml, "NVIDIA_DRIVER_CAPABILITIES"},
            "start it with NVIDIA_DRIVER_CAPABILITIES=compute,utility, or in Compose add `compute` to "
            "`capabilities`"};
  }
  return {
      "libcuda-missing",
      Severity::Error,
      "The loader finds no libcuda.so.1, which is the driver's half outside the kernel.",
      {kDriverLibrary},
      host.container
          ? "start the container with NVIDIA's container toolkit, which mounts it; do not install a driver "
            "inside"
          : "install the NVIDIA driver's libraries, of the kernel driver's version, and run: sudo ldconfig"};
}

std::optional<Finding> judge_libcuda(const Setup& setup, const Startup& startup, const Loaded& file) {
  const Host& host = setup.facts.host;
  const Version release = release_of(setup.facts, file.path);
  const bool is_linux_driver = release >= Version{300};
  const std::string path = file.path;
  const std::string demote =
      file.source == "/etc/ld.so.preload"
          ? "take it out of /etc/ld.so.preload"
          : fmt::format("take {} out of the library path or /etc/ld.so.conf.d, and run: sudo ldconfig",
                        file.path.parent_path().string());
  const auto fault = [&](const char* code, const std::string& message, const std::string& fix) {
    return Finding{code, Severity::Error, message, evidence_of(file), fix};
  };
  if (is_stub(setup.facts, file)) {
    return fault(
        "libcuda-stub",
        fmt::format("{} is a stub, meant only for linking, and it loads in place of the driver (error 34).",
                    path),
        demote);
  }
  if (host.is_wsl && is_linux_driver) {
    return fault(
        "libcuda-wrong",
        fmt::format(
            "{} is of a Linux driver, and under WSL only the one in /usr/lib/wsl/lib reaches the GPU.", path),
        "remove the NVIDIA driver packages from the Linux side");
  }
  if (host.jetson) {
    const std::string complaint = complaint_on_jetson(setup, startup, file);
    if (complaint.empty()) return std::nullopt;
    return fault(is_compat(setup, startup, file) ? "libcuda-compat" : "libcuda-wrong",
                 fmt::format("{} loads in place of the board's own driver. It {}.", path, complaint), demote);
  }
  if (!is_linux_driver || !host.driver || release == host.driver) return std::nullopt;
  const std::string versions =
      fmt::format("{} is {}, and the kernel driver is {}", path, release.text, host.driver.text);
  if (!is_compat(setup, startup, file)) {
    return fault(
        "driver-mismatch", versions + ", so CUDA fails with error 803.",
        host.container
            ? "remove the driver packages from the image, so that the host's are used"
            : "reboot, so that the new kernel driver loads; if they still differ, install the driver again");
  }
  if (release < host.driver) {
    return fault("libcuda-compat",
                 versions + ": an older compatibility library hides the driver's own (error 803).", demote);
  }
  if (std::ranges::none_of(setup.gpus, is_consumer_card, &gpu::GpuInfo::name)) return std::nullopt;
  return fault("libcuda-compat",
               versions + ": a compatibility library does not work on a GeForce card (error 804).", demote);
}

// A Jetson's upgrade package installs one, and leaves it to the user to put it on the path.
std::vector<Change> compat_libraries(const Facts& facts) {
  std::vector<Change> ways;
  for (const Toolkit& toolkit : facts.host.toolkits) {
    for (const Path& folder : facts.tree.list(toolkit.folder, "compat*")) {
      ways.push_back({Change::Kind::Prepend, "LD_LIBRARY_PATH", folder});
    }
  }
  return ways;
}

}  // namespace

void check_libcuda(const Setup& setup, Findings& findings) {
  const auto explains_absence = [](const Finding& other) {
    return other.code == "container-without-gpu" || other.code == "driver-not-loaded";
  };
  if (std::ranges::any_of(findings, explains_absence)) return;
  const size_t earlier = findings.size();
  // Frameworks first: a fault that only other programs would meet is then a warning.
  for (auto startup = setup.startups.rbegin(); startup != setup.startups.rend(); ++startup) {
    const Loaded* file = startup->process.find(kDriverLibrary);
    const Path path = file != nullptr ? file->path : damaged_driver_file(startup->process);
    std::optional<Finding> finding = file != nullptr ? judge_libcuda(setup, *startup, *file)
                                     : path.empty()  ? no_libcuda(setup, *startup)
                                                     : damaged_libcuda(setup, path);
    if (!finding) continue;
    const auto is_same = [&](const Finding& other) { return other.message == finding->message; };
    if (std::ranges::any_of(std::span(findings).subspan(earlier), is_same)) continue;
    if (startup->framework == nullptr && !setup.frameworks().empty()) {
      finding->severity = Severity::Warning;
      finding->message += " This Python's frameworks are spared, but other programs are not.";
    }
    finding->remedies =
        ways_round(*startup, path, all_copies(setup.facts, kDriverLibrary, 0), setup.facts.tree);
    if (file == nullptr) {
      offer_unlinked_libcuda(setup.facts, path, *finding);
      // It counts twice, so that taking a stub away is no repair where nothing takes its place.
      finding->parts = {"file", "use"};
    }
    findings.push_back(*finding);
  }
}

void check_driver_age(const Setup& setup, Findings& findings) {
  const Host& host = setup.facts.host;
  for (const Startup& startup : setup.frameworks()) {
    const Framework& framework = *startup.framework;
    const int major = framework.cuda.part(0);
    const Loaded* file = startup.process.find(kDriverLibrary);
    const bool has_compat = file != nullptr && is_compat(setup, startup, *file);
    const Version least = least_driver_for(major);
    if (host.jetson && host.jetson->cuda && major > host.jetson->cuda.part(0)) {
      const Version brought = has_compat ? cuda_of_compat(setup.facts, *file) : host.jetson->cuda;
      if (!brought || brought.part(0) >= major) continue;
      findings.push_back({"driver-too-old",
                          Severity::Error,
                          fmt::format("{} is built for CUDA {}, and this Jetson's release has CUDA {}.",
                                      framework.title, framework.cuda.text, host.jetson->cuda.text),
                          {framework.build_file, "/etc/nv_tegra_release"},
                          install_gpu_build(setup.facts, framework),
                          framework.module,
                          compat_libraries(setup.facts)});
    } else if (!host.jetson && host.driver &&
               std::max(host.driver, has_compat ? release_of(setup.facts, file->path) : Version()) < least) {
      findings.push_back(
          {"driver-too-old",
           Severity::Error,
           fmt::format("{} is built for CUDA {}, which needs driver {} or later, and the driver is {}.",
                       framework.title, framework.cuda.text, least.text, host.driver.text),
           {framework.build_file, host.driver_file},
           fmt::format("update the driver to {} or later; or {}", least.text,
                       install_gpu_build(setup.facts, framework)),
           framework.module});
    }
  }
}

}  // namespace covey::doctor
