// Which GPUs there are, and which of them a list names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "gpu/driver.h"

namespace covey::gpu {

struct GpuInfo {
  int index = 0;   // among those visible, so within CUDA_VISIBLE_DEVICES
  int device = 0;  // the driver's handle
  std::string name = {};
  std::string uuid = {};
  int capability = 0;  // 90 for 9.0
  int multiprocessors = 0;
  int64_t total_bytes = 0;
  bool shares_host_memory = false;
  std::string number = {};  // nvidia-smi's, as "1" or for a MIG instance "1:0"; empty without NVML
  Handle nvml_device = nullptr;
  int most_shared_bytes = 0;  // of a block
  bool is_exclusive = false;  // its compute mode lets only one process use it

  // The same in every process, and whether NVML or CUDA described it.
  std::string key() const { return shares_host_memory ? "integrated" : uuid.substr(uuid.find('-') + 1); }
};

bool is_uuid(const std::string& entry);

// An empty CUDA_VISIBLE_DEVICES, or -1, is the usual way to say that a program must not use a GPU.
bool gpus_are_hidden();

std::vector<GpuInfo> list_gpus(const Driver& driver);

// By the files of that name in a PCI device's folder.
bool is_nvidia_gpu(std::string_view vendor, std::string_view pci_class);

// Evidence of an NVIDIA GPU that needs no driver: the file that shows one, if any does.
std::optional<Path> find_gpu_hardware(const Path& root = "/");

// Why no GPU can be used, when none can.
struct Absence {
  bool is_fault = false;  // the machine seems to have one
  std::string cause;
  std::string hint;
};
Absence explain_absence();

// The indices and UUID prefixes in a list such as "0,1", "device=6,7" or "[0,1],[2,3]". Empty for "all".
std::vector<std::string> parse_gpu_list(const std::string& list);

// Throws bad input if an entry names no visible GPU, or several.
std::vector<GpuInfo> select_gpus(const std::vector<GpuInfo>& visible,
                                 const std::vector<std::string>& entries);

}  // namespace covey::gpu
