// A program as the launches that a GPU is given. No device is needed.
#pragma once

#include <span>

#include "engine/cuda/matmul_launch.h"
#include "engine/launch_groups.h"
#include "engine/server_step.h"

namespace covey::cuda {

struct Launch {
  // A cut product that is added up apart takes two launches, of which the second writes its output.
  enum class Role { Whole, LeavesParts, AddsParts };

  std::string kernel;
  gpu::Grid grid;
  int threads = kThreads;
  int shared_bytes = 0;
  std::vector<std::byte> argument = {};

  std::span<const Instruction> instructions = {};  // none, for the launch that ends a step
  Role role = Role::Whole;
  int64_t first_partial_unit = 0;
  int64_t partial_units = 0;

  std::string sizes = {};
  std::vector<std::string> avoided_by = {};  // switches, of which the first does without its kernel
};

using Launches = std::vector<Launch>;

template <class Argument>
Launch make_launch(std::string kernel, gpu::Grid grid, const Argument& argument, int shared_bytes = 0) {
  const auto bytes = std::as_bytes(std::span(&argument, 1));
  return {std::move(kernel), grid, kThreads, shared_bytes, {bytes.begin(), bytes.end()}};
}

// The program must outlive them.
Launches plan_launches(std::span<const Instruction> program, const Coverage& coverage, const Target& target);

// Those of a step, and then the one that moves each client on to its next.
Launches plan_step(std::span<const Instruction> step, const Coverage& coverage, const Target& target);

Launch plan_server_step(const ServerStep& step, const Target& target);

// Those of a group whose kernel is chosen for each alone.
std::vector<Product> products_of(const LaunchGroup& group);

}  // namespace covey::cuda
