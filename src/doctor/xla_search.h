// A model of how XLA, in TensorFlow and JAX, looks for ptxas and libdevice.
#pragma once

#include "doctor/startup.h"

namespace covey::doctor {

constexpr const char* kDataFolderFlag = "--xla_gpu_cuda_data_dir=";
constexpr const char* kLibdeviceInToolkit = "nvvm/libdevice/libdevice.10.bc";

struct XlaFile {
  Path path;
  std::string variable;  // that led to it, if one did
  Version version = {};  // of ptxas
};

struct XlaChoice {
  std::optional<XlaFile> ptxas;
  std::vector<XlaFile> refused;  // copies of ptxas that were passed over
  std::optional<XlaFile> libdevice;
  Version least_ptxas;  // that can read its PTX, where that was written for another
};

// The one release of ptxas that XLA will not use.
bool is_blocked_ptxas(const Version& version);

XlaChoice search_as_xla(const Facts& facts, const Startup& startup);

// The folders that may hold a bin/ptxas or a libdevice, whether XLA looks there or not.
std::vector<Path> compiler_folders(const Facts& facts);

}  // namespace covey::doctor
