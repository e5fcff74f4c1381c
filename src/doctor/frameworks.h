// TensorFlow, PyTorch and JAX as they lie on the disk, and what each was built for. None is imported.
#pragma once

#include "doctor/python_environment.h"

namespace covey::doctor {

struct GpuCode {
  int capability = 0;
  bool is_ptx = false;  // which the driver can compile for any later GPU
};

struct Framework {
  enum class Kind { TensorFlow, PyTorch, Jax };

  Kind kind;
  std::string module;  // as it is imported
  std::string title;   // "TensorFlow 2.16.1"
  Version version = {};
  Path folder = {};      // its package, or for JAX its CUDA plug-in's
  Path build_file = {};  // what says how it was built

  Version cuda = {};        // empty for a build without
  bool is_vendors = false;  // NVIDIA's own build, as for a Jetson
  bool is_from_conda = false;
  std::string flaw = {};                      // what is wrong with the install itself, if anything
  bool needs_wheels = false;                  // it names NVIDIA's wheels as requirements
  std::vector<GpuCode> code = {};             // empty if unknown
  std::map<std::string, Version> least = {};  // of NVIDIA's libraries, by part, as in "cudnn"

  // Further copies, which this one hides.
  std::vector<Framework> hidden = {};

  bool uses_xla() const { return kind != Kind::PyTorch; }
};

// With `reads_code`, PyTorch's large library is searched for its list of GPUs.
std::vector<Framework> find_frameworks(const Tree& tree, const PythonEnvironment& python, bool reads_code);

}  // namespace covey::doctor
