// Whether a process here can reach the GPU at all.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/descriptor.h"
#include "base/text.h"
#include "doctor/rules/rules.h"

namespace covey::doctor {
namespace {

constexpr const char* kRecreateContainer =
    "start the container again; to prevent it, run `sudo nvidia-ctk system create-dev-char-symlinks "
    "--create-all` on the host, or use CDI";

std::vector<std::string> as_evidence(const std::vector<Path>& paths) {
  return {paths.begin(), paths.end()};
}

// NVML or CUDA has answered, which shows a driver whatever the files say.
bool is_managed(const Host& host) {
  return host.are_gpus_from_cuda || (!host.gpus.empty() && host.gpus.front().nvml_device != nullptr);
}

// The fields of the line of /etc/passwd or /etc/group that has this value in this place.
std::vector<std::string> account(const Tree& tree, const char* file, size_t place, const std::string& value) {
  for (const std::string& line : split(tree.text(file), '\n')) {
    if (std::vector<std::string> fields = split(line, ':'); fields.size() >= 4 && fields[place] == value) {
      return fields;
    }
  }
  return {};
}

// In a tree, the user is the one that USER names. Empty if that cannot be told.
std::optional<bool> may_open(const Setup& setup, const Path& node, const struct stat& status) {
  const Tree& tree = setup.facts.tree;
  // EPERM is the control group's doing, which has its own rule.
  if (tree.is_live()) return access(node.c_str(), R_OK | W_OK) == 0 || errno == EPERM;
  const auto allows = [&](int shift) { return (status.st_mode >> shift & 6) == 6; };
  const std::string name = value_of(setup.environment, "USER");
  const std::vector<std::string> user = account(tree, "/etc/passwd", 0, name);
  if (allows(0) || name == "root") return true;
  if (user.empty()) return allows(3) ? std::nullopt : std::optional(false);
  const std::vector<std::string> group = account(tree, "/etc/group", 2, std::to_string(status.st_gid));
  const bool is_member = user[3] == std::to_string(status.st_gid) ||
                         (!group.empty() && std::ranges::count(split(group[3], ','), name) > 0);
  return user[2] == std::to_string(status.st_uid) ? allows(6) : is_member && allows(3);
}

void check_device_cgroup(const Setup& setup, Findings& findings) {
  const Tree& tree = setup.facts.tree;
  if (!tree.exists("/dev/nvidiactl")) return;
  const Path list = "/sys/fs/cgroup/devices/devices.list";
  const std::string rules = tree.text(list);
  // 195 is NVIDIA's major number. The second version of cgroups has no list, and only refuses.
  const auto allows_gpus = [](const std::string& rule) {
    return (rule.starts_with("a ") || rule.starts_with("c 195:") || rule.starts_with("c *:")) &&
           rule.find("rw") != std::string::npos;
  };
  const bool is_refused = tree.is_live()
                              ? !Descriptor(open("/dev/nvidiactl", O_RDWR | O_CLOEXEC)) && errno == EPERM
                              : !rules.empty() && std::ranges::none_of(split(rules, '\n'), allows_gpus);
  if (!is_refused) return;
  findings.push_back({"gpu-access-revoked",
                      Severity::Error,
                      "The GPU's device files are here, but the control group does not let them be opened, "
                      "as happens to a running container when the host's systemd reloads.",
                      {rules.empty() ? "/dev/nvidiactl" : list},
                      kRecreateContainer});
}

}  // namespace

void check_kernel_driver(const Setup& setup, Findings& findings) {
  const Host& host = setup.facts.host;
  if (!host.has_gpu() || host.is_wsl || is_managed(host)) return;
  const auto is_gpu = [&](const Path& node) {
    return host.jetson || Version::after(node.filename().string(), "nvidia");
  };
  if (host.container && std::ranges::none_of(host.nodes, is_gpu)) {
    findings.push_back(
        {"container-without-gpu",
         Severity::Error,
         "The machine has an NVIDIA GPU, but this container was started without it.",
         {*host.container, "/dev"},
         host.jetson
             ? "start it with: docker run --runtime nvidia --group-add video"
             : "start it with `docker run --gpus all`, `podman run --device nvidia.com/gpu=all` or "
               "`apptainer exec --nv`; for some GPUs, --gpus '\"device=2,3\"' needs both kinds of quote"});
    if (setup.environment.contains("NVIDIA_VISIBLE_DEVICES")) {
      findings.back().evidence.emplace_back("NVIDIA_VISIBLE_DEVICES");
    }
  }
  if (host.driver || host.jetson || host.container || !host.nodes.empty() || host.signs_of_gpu.empty()) {
    return;
  }
  const bool has_nouveau = setup.facts.tree.exists("/sys/module/nouveau");
  findings.push_back({"driver-not-loaded", Severity::Error,
                      has_nouveau
                          ? "The nouveau driver has the NVIDIA GPU, and CUDA needs NVIDIA's own."
                          : "The machine has an NVIDIA GPU, but NVIDIA's kernel driver is not loaded.",
                      as_evidence(host.signs_of_gpu),
                      "install the distribution's NVIDIA driver and reboot; if it is installed, `sudo "
                      "modprobe nvidia` says why it does not load (often Secure Boot, or a new kernel)"});
}

void check_nodes(const Setup& setup, Findings& findings) {
  const Host& host = setup.facts.host;
  const Tree& tree = setup.facts.tree;
  if (!findings.empty() || host.is_wsl || host.jetson || (!host.driver && host.nodes.empty())) return;
  // Outside a container, this helper makes them when they are first needed.
  const std::optional<struct stat> helper = tree.status("/usr/bin/nvidia-modprobe");
  std::vector<std::string> missing;
  for (const char* node : {"/dev/nvidiactl", "/dev/nvidia-uvm"}) {
    if (!tree.exists(node) && (host.container || !helper || (helper->st_mode & S_ISUID) == 0)) {
      missing.emplace_back(node);
    }
  }
  if (missing.empty()) return check_device_cgroup(setup, findings);
  findings.push_back({"device-node-missing", Severity::Error,
                      fmt::format("CUDA needs {}, which is missing, so it fails with an unknown error (999).",
                                  join(missing, " and ")),
                      missing,
                      host.container
                          ? "on the host, run `sudo nvidia-modprobe -c 0 -u`, and start the container again"
                          : "sudo nvidia-modprobe -c 0 -u"});
}

void check_permissions(const Setup& setup, Findings& findings) {
  const Host& host = setup.facts.host;
  std::vector<Path> closed;
  bool is_certain = false;
  gid_t group = 0;
  for (const Path& node : host.nodes) {
    const std::optional<struct stat> status = setup.facts.tree.status(node);
    const std::optional<bool> is_open = status ? may_open(setup, node, *status) : true;
    // On a Jetson, it is usual for only one group to have them.
    if (is_open.value_or(host.jetson.has_value())) continue;
    closed.push_back(node);
    is_certain = is_certain || is_open.has_value();
    if ((status.value().st_mode & 060) == 060) group = status->st_gid;
  }
  // A shared machine may open only some of its cards to a user.
  const auto is_card = [](const Path& node) {
    return static_cast<bool>(Version::after(node.filename().string(), "nvidia"));
  };
  if (std::ranges::count_if(closed, is_card) < std::ranges::count_if(host.nodes, is_card)) {
    std::erase_if(closed, is_card);
  }
  if (closed.empty()) return;
  const std::vector<std::string> entry = account(setup.facts.tree, "/etc/group", 2, std::to_string(group));
  const std::string name = shell_word(entry.empty() ? std::to_string(group) : entry[0]);
  findings.push_back(
      {"no-permission", is_certain ? Severity::Error : Severity::Warning,
       is_certain ? "This user may not open the GPU's device files."
                  : "Only one group may open the GPU's device files; --env USER=NAME checks a user.",
       as_evidence(closed),
       group == 0       ? "sudo chmod a+rw " + join(as_evidence(closed), " ")
       : host.container ? "start the container with --group-add " + name
                        : fmt::format("sudo usermod -aG {} \"$USER\", and log in again", name)});
}

void check_fabric_manager(const Setup& setup, Findings& findings) {
  const Tree& tree = setup.facts.tree;
  const Host& host = setup.facts.host;
  std::vector<std::string> evidence = as_evidence(tree.list("/dev", "nvidia-nvswitch[0-9]*"));
  if (evidence.empty()) return;
  const std::vector<Path> processes = tree.list("/proc", "[0-9]*");
  if (std::ranges::any_of(processes, [&](const Path& process) {
        return tree.text(process / "comm").starts_with("nv-fabricman");
      })) {
    return;
  }
  const Path log = "/var/log/fabricmanager.log";
  const std::string text = tree.text(log);
  const Version wanted =
      Version::after(text.substr(std::min(text.rfind("interface version"), text.size())), "version");
  const bool differs = wanted && wanted != host.driver;
  const bool sees_all = tree.text("/proc/2/comm").starts_with("kthreadd");
  // Where the host's processes cannot be seen, only the log can tell.
  if (!differs &&
      (host.container || (!sees_all && (tree.is_live() || tree.exists("/usr/bin/nv-fabricmanager"))))) {
    return;
  }
  if (!text.empty()) evidence.insert(evidence.begin(), log);
  findings.push_back(
      {"fabric-manager", Severity::Error,
       fmt::format("This machine's NVSwitches need Fabric Manager, which {}, so CUDA fails with error 802.",
                   differs ? fmt::format("is {} while the driver is {}", wanted.text, host.driver.text)
                           : "is not running"),
       evidence,
       fmt::format(
           "install nvidia-fabricmanager {}, and run: sudo systemctl enable --now nvidia-fabricmanager",
           host.driver.text)});
}

// These are someone's choice, so they are never repaired.
void check_variables(const Setup& setup, Findings& findings) {
  const Host& host = setup.facts.host;
  const std::string list = value_of(setup.environment, "CUDA_VISIBLE_DEVICES");
  const bool names_none =
      host.gpus.empty() ? !Version::at_start(trimmed(list)) && !gpu::is_uuid(list) : setup.gpus.empty();
  if (host.has_gpu() && setup.environment.contains("CUDA_VISIBLE_DEVICES") && names_none) {
    findings.push_back({"gpus-hidden",
                        Severity::Error,
                        fmt::format("CUDA_VISIBLE_DEVICES is {}, which hides every GPU.",
                                    list.empty() ? "empty" : in_quotes(list)),
                        {"CUDA_VISIBLE_DEVICES"},
                        "unset CUDA_VISIBLE_DEVICES, or list each GPU once, by its number or UUID; if a "
                        "scheduler set it, ask that for a GPU"});
  }
  for (const Startup& startup : setup.frameworks()) {
    for (const char* variable : {"JAX_PLATFORMS", "JAX_PLATFORM_NAME"}) {
      if (startup.module() != "jax" || !value_of(setup.environment, variable).starts_with("cpu")) continue;
      findings.push_back({"gpus-hidden",
                          Severity::Error,
                          fmt::format("{} tells JAX to use the CPU.", variable),
                          {variable},
                          fmt::format("unset {}", variable),
                          "jax"});
    }
  }
}

}  // namespace covey::doctor
