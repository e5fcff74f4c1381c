#include "doctor/host.h"

#include <algorithm>
#include <future>
#include <thread>

#include "base/text.h"
#include "doctor/gpu_models.h"
#include "gpu/monitor.h"

namespace covey::doctor {
namespace {

constexpr std::chrono::seconds kLongestNvmlWait{10};
constexpr const char* kJetsonRelease = "/etc/nv_tegra_release";

void append_paths(std::vector<Path>& paths, const std::vector<Path>& more) {
  paths.insert(paths.end(), more.begin(), more.end());
}

void read_driver(const Tree& tree, Host& host) {
  host.driver_file = "/sys/module/nvidia/version";
  host.driver = Version::at_start(tree.text(host.driver_file));
  if (host.driver) return;
  host.driver_file = "/proc/driver/nvidia/version";
  // The first word that is a version, as the words before it differ between the open and the closed module.
  for (const std::string& word : split(tree.text(host.driver_file), ' ')) {
    if (!host.driver && Version::at_start(word).parts.size() > 1) host.driver = Version::at_start(word);
  }
}

void read_gpus(const Tree& tree, Host& host) {
  const std::vector<Path> cards = tree.list("/dev", "nvidia[0-9]*");
  for (const Path& folder : tree.list("/proc/driver/nvidia/gpus")) {
    const std::string information = tree.text(folder / "information");
    // A container may list every GPU of the host, and have the device files of some.
    const std::string minor = field_of(information, "Device Minor", ':');
    if (!minor.empty() && !cards.empty() && !tree.exists("/dev/nvidia" + minor)) continue;
    const std::string name = field_of(information, "Model", ':');
    host.add_gpu(name.empty() ? "NVIDIA GPU" : name, field_of(information, "GPU UUID", ':'),
                 capability_of(name));
  }
  for (const Path& device : tree.list("/sys/bus/pci/devices")) {
    if (gpu::is_nvidia_gpu(tree.text(device / "vendor"), tree.text(device / "class"))) {
      host.signs_of_gpu.push_back(device);
    }
  }
  append_paths(host.signs_of_gpu, cards);
  append_paths(host.nodes, cards);
  for (const char* pattern : {"nvidiactl", "nvidia-uvm", "nvmap", "nvhost-gpu", "nvhost-ctrl-gpu", "dxg"}) {
    append_paths(host.nodes, tree.list("/dev", pattern));
  }
  for (const char* name : {"ctrl", "channel", "as"}) {
    append_paths(host.nodes, tree.list("/dev/nvgpu/igpu0", name));
  }
  if (host.driver) host.signs_of_gpu.push_back(host.driver_file);
}

void read_jetson(const Tree& tree, Host& host) {
  const std::string text = tree.text(kJetsonRelease);
  const bool is_tegra = lower_case(tree.text("/sys/devices/soc0/family")).starts_with("tegra");
  if (text.empty() && !is_tegra) return;
  Jetson& jetson = host.jetson.emplace();
  if (const Version family = Version::after(text, "# R")) {
    jetson.release = Version::at_start(family.text + "." + Version::after(text, "REVISION").text);
  }
  const std::pair<Version, Version> first_releases[] = {{{32}, {10, 2}},    {{34}, {11, 4}}, {{36}, {12, 2}},
                                                        {{36, 4}, {12, 6}}, {{38}, {13, 0}}, {{39}, {13, 2}}};
  for (const auto& [release, cuda] : first_releases) {
    if (jetson.release >= release) jetson.cuda = cuda;
  }
  host.signs_of_gpu.emplace_back(text.empty() ? "/sys/devices/soc0/family" : kJetsonRelease);
  if (!host.gpus.empty()) return;
  const std::string board = split(tree.text("/proc/device-tree/model"), '\0').front();
  // Only Orin runs release 36.
  host.add_gpu(board.empty() ? "Jetson" : board, "",
               jetson.release.part(0) == 36 ? 87 : capability_of(board));
}

void read_surroundings(const Tree& tree, const Environment& environment, Host& host) {
  for (const char* mark :
       {"/.dockerenv", "/run/.containerenv", "/.singularity.d", "/run/systemd/container"}) {
    if (tree.exists(mark) && !tree.text(mark).starts_with("wsl")) host.container = mark;
  }
  for (const char* variable : {"KUBERNETES_SERVICE_HOST", "container"}) {
    if (!host.container && environment.contains(variable)) host.container = variable;
  }
  const std::string kernel = lower_case(tree.text("/proc/sys/kernel/osrelease") + tree.text("/proc/version"));
  host.is_wsl = tree.exists("/dev/dxg") || tree.exists("/usr/lib/wsl/lib") ||
                tree.exists("/usr/lib/x86_64-linux-gnu/libdxcore.so") ||
                kernel.find("microsoft") != std::string::npos;
  // Any maker's GPU has /dev/dxg there, so only NVIDIA's libraries show one of its own.
  if (!host.is_wsl) return;
  append_paths(host.signs_of_gpu, tree.list("/usr/lib/wsl/lib", "libcuda.so.1"));
  if (host.container) {
    append_paths(host.signs_of_gpu, tree.list("/usr/lib/x86_64-linux-gnu", "libnvidia-ml.so.1"));
  }
}

std::vector<Toolkit> find_toolkits(const Tree& tree, const Environment& environment) {
  std::vector<Path> folders = tree.list("/usr/local", "cuda*");
  append_paths(folders, {"/opt/cuda", "/usr/lib/cuda", value_of(environment, "CUDA_HOME"),
                         value_of(environment, "CUDA_PATH")});
  std::vector<Toolkit> toolkits;
  for (const Path& folder : folders) {
    const auto is_same = [&](const Toolkit& other) { return tree.real(other.folder) == tree.real(folder); };
    if (!folder.is_absolute() || !tree.is_folder(folder) || std::ranges::any_of(toolkits, is_same)) continue;
    toolkits.push_back(
        {folder, std::max({Version::after(tree.text(folder / "version.json"), "\"version\""),
                           Version::after(tree.text(folder / "version.txt"), "Version"),
                           Version::after(tree.real(folder).value().filename().string(), "cuda-")})});
  }
  return toolkits;
}

}  // namespace

void Host::add_gpu(const std::string& name, const std::string& uuid, int capability) {
  const auto index = static_cast<int>(gpus.size());
  gpus.push_back({.index = index,
                  .name = name,
                  .uuid = uuid.empty() ? "GPU-" + std::to_string(index) : uuid,
                  .capability = capability,
                  .number = std::to_string(index)});
}

std::vector<gpu::GpuInfo> Host::visible_gpus(const Environment& environment) const {
  const auto variable = environment.find("CUDA_VISIBLE_DEVICES");
  // The driver's files do not list MIG instances.
  if (are_gpus_from_cuda || variable == environment.end() || variable->second.starts_with("MIG-")) {
    return gpus;
  }
  std::vector<gpu::GpuInfo> visible = gpu::visible_among(gpus, variable->second);
  if (value_of(environment, "CUDA_DEVICE_ORDER") == "PCI_BUS_ID") return visible;
  // CUDA numbers the fastest first, and which that is can only be guessed. So both readings count.
  std::vector<gpu::GpuInfo> by_speed = gpus;
  std::ranges::stable_sort(by_speed, std::greater(), &gpu::GpuInfo::capability);
  for (const gpu::GpuInfo& gpu : gpu::visible_among(by_speed, variable->second)) {
    if (std::ranges::count(visible, gpu.uuid, &gpu::GpuInfo::uuid) == 0) visible.push_back(gpu);
  }
  return visible;
}

Version least_driver_for(int cuda_major) {
  return Version::at_start(cuda_major >= 13   ? "580"
                           : cuda_major == 12 ? "525.60.13"
                           : cuda_major == 11 ? "450.80.02"
                                              : "410");
}

Host gather_host(const Tree& tree, const Environment& environment) {
  Host host;
  read_driver(tree, host);
  read_gpus(tree, host);
  read_jetson(tree, host);
  read_surroundings(tree, environment, host);
  host.toolkits = find_toolkits(tree, environment);
  // NVML can take seconds to start, so it is asked only what the files leave open.
  if (!tree.is_live() ||
      (!host.gpus.empty() && std::ranges::count(host.gpus, 0, &gpu::GpuInfo::capability) == 0)) {
    return host;
  }
  std::packaged_task asking(gpu::nvml::list_gpus);
  std::future answer = asking.get_future();
  std::thread(std::move(asking)).detach();
  if (answer.wait_for(kLongestNvmlWait) != std::future_status::ready) {
    tree.note("libnvidia-ml.so.1", "does not answer, so the driver may be stuck");
  } else if (std::vector<gpu::GpuInfo> managed = answer.get(); !managed.empty()) {
    host.gpus = std::move(managed);
  }
  return host;
}

}  // namespace covey::doctor
