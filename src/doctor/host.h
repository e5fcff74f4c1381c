// Facts about a machine: its GPUs, its kernel driver, what it runs inside, and its CUDA toolkits.
#pragma once

#include "base/environment.h"
#include "doctor/tree.h"
#include "doctor/version.h"
#include "gpu/inventory.h"

namespace covey::doctor {

struct Jetson {
  Version release;  // of L4T
  Version cuda;     // empty for a release that is not known
};

struct Toolkit {
  Path folder;
  Version version;
};

struct Host {
  std::vector<gpu::GpuInfo> gpus;   // those whose names are known
  bool are_gpus_from_cuda = false;  // which has then applied CUDA_VISIBLE_DEVICES already
  std::vector<Path> signs_of_gpu;   // on the PCI bus, in /proc or in /dev
  Version driver;
  Path driver_file;
  std::vector<Path> nodes;        // the device files that CUDA opens
  std::optional<Path> container;  // what shows that this is one
  bool is_wsl = false;
  std::optional<Jetson> jetson;
  std::vector<Toolkit> toolkits;

  bool has_gpu() const { return !gpus.empty() || !signs_of_gpu.empty(); }

  void add_gpu(const std::string& name, const std::string& uuid, int capability);

  // Those that CUDA may show.
  std::vector<gpu::GpuInfo> visible_gpus(const Environment& environment) const;
};

// Any later minor release of CUDA runs on it too.
Version least_driver_for(int cuda_major);

Host gather_host(const Tree& tree, const Environment& environment);

}  // namespace covey::doctor
