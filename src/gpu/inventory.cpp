#include "gpu/inventory.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "base/text.h"
#include "gpu/nvml.h"

namespace covey::gpu {
namespace {

std::string format_uuid(const Uuid& uuid) {
  std::string text = "GPU";
  for (size_t i = 0; i < sizeof uuid.bytes; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", uuid.bytes[i]);
  }
  return text;
}

GpuInfo describe_gpu(const Driver& driver, int index) {
  const auto check = [&](Result result) { driver.check(result, "describing itself"); };
  GpuInfo gpu;
  gpu.index = index;
  check(driver.cuDeviceGet(&gpu.device, index));
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver.cuDeviceGetAttribute(&value, which, gpu.device));
    return value;
  };
  std::array<char, 256> name{};
  check(driver.cuDeviceGetName(name.data(), name.size() - 1, gpu.device));
  Uuid uuid{};
  check(driver.cuDeviceGetUuid_v2(&uuid, gpu.device));
  size_t total_bytes = 0;
  check(driver.cuDeviceTotalMem_v2(&total_bytes, gpu.device));
  gpu.name = name.data();
  gpu.uuid = format_uuid(uuid);
  gpu.capability = 10 * attribute(kAttributeMajor) + attribute(kAttributeMinor);
  gpu.multiprocessors = attribute(kAttributeMultiprocessors);
  gpu.most_shared_bytes = attribute(kAttributeMostSharedBytes);
  gpu.total_bytes = static_cast<int64_t>(total_bytes);
  gpu.shares_host_memory = attribute(kAttributeIntegrated) != 0;
  return gpu;
}

std::string first_word(const Path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

}  // namespace

bool is_uuid(const std::string& entry) {
  return entry.starts_with("GPU-") || entry.starts_with("MIG-");
}

bool gpus_are_hidden() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && (*visible == '\0' || std::string_view(visible) == "-1");
}

std::vector<GpuInfo> list_gpus(const Driver& driver) {
  int count = 0;
  driver.check(driver.cuDeviceGetCount(&count), "being counted");
  std::vector<GpuInfo> gpus;
  gpus.reserve(count);
  for (int index = 0; index < count; ++index) gpus.push_back(describe_gpu(driver, index));
  return gpus;
}

bool is_nvidia_gpu(std::string_view vendor, std::string_view pci_class) {
  // The class is that of display and 3D controllers.
  return vendor.starts_with("0x10de") && pci_class.starts_with("0x03");
}

std::optional<Path> find_gpu_hardware(const Path& root) {
  std::error_code ignored;
  for (const char* node : {"dev/nvidia0", "dev/nvgpu", "dev/nvhost-gpu"}) {
    if (std::filesystem::exists(root / node, ignored)) return root / node;
  }
  for (const auto& device : std::filesystem::directory_iterator(root / "sys/bus/pci/devices", ignored)) {
    if (is_nvidia_gpu(first_word(device.path() / "vendor"), first_word(device.path() / "class"))) {
      return device.path();
    }
  }
  return std::nullopt;
}

Absence explain_absence() {
  if (gpus_are_hidden()) return {false, "CUDA_VISIBLE_DEVICES hides every GPU", "unset it"};
  const DriverProbe& probe = probe_driver();
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (probe.driver != nullptr || (visible != nullptr && !nvml::list_gpus().empty())) {
    return {false,
            visible != nullptr ? fmt::format("CUDA_VISIBLE_DEVICES={} names no GPU", in_quotes(visible))
                               : "the NVIDIA driver lists no GPU",
            "compare with nvidia-smi -L"};
  }
  const std::optional<Path> hardware = find_gpu_hardware();
  if (hardware) {
    return {true,
            fmt::format("this machine has an NVIDIA GPU ({}), but {}", hardware->string(), probe.problem),
            probe.hint};
  }
  return {!probe.sees_no_gpu, probe.sees_no_gpu ? "no GPU was found" : probe.problem, probe.hint};
}

std::vector<std::string> parse_gpu_list(const std::string& list) {
  std::string plain = list;
  std::erase_if(plain,
                [](char letter) { return std::string_view("[]\" ").find(letter) != std::string_view::npos; });
  if (plain == "all") return {};
  if (plain.starts_with("device=")) plain.erase(0, plain.find('=') + 1);
  std::vector<std::string> entries = split(plain, ',');
  for (const std::string& entry : entries) {
    if (is_uuid(entry) || parse_integer(entry).value_or(-1) >= 0) continue;
    throw bad_input(fmt::format("gpus: expected all, indices or UUIDs, found {}", in_quotes(list)),
                    "write, for example, --gpus 0 or --gpus GPU-8932f937; for no GPU, use --device cpu");
  }
  return entries;
}

std::vector<GpuInfo> select_gpus(const std::vector<GpuInfo>& visible,
                                 const std::vector<std::string>& entries) {
  if (entries.empty()) return visible;
  std::vector<GpuInfo> selected;
  for (const std::string& entry : entries) {
    const auto is_named = [&](const GpuInfo& gpu) {
      return is_uuid(entry) ? gpu.uuid.substr(4).starts_with(entry.substr(4))
                            : parse_integer(entry) == gpu.index;
    };
    const auto matches = std::ranges::count_if(visible, is_named);
    if (matches != 1) {
      std::vector<std::string> choices;
      choices.reserve(visible.size());
      for (const GpuInfo& gpu : visible) choices.push_back(fmt::format("{} ({})", gpu.index, gpu.uuid));
      throw bad_input(
          fmt::format("gpus: {} names {} of the visible GPUs", in_quotes(entry),
                      matches == 0 ? "none" : "several"),
          fmt::format("choose from {}; indices count within CUDA_VISIBLE_DEVICES", join(choices)));
    }
    if (std::ranges::none_of(selected, is_named)) {
      selected.push_back(*std::ranges::find_if(visible, is_named));
    }
  }
  return selected;
}

}  // namespace covey::gpu
