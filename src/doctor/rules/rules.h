// One rule for each kind of fault. docs/doctor.md lists their codes.
#pragma once

#include <span>

#include "doctor/finding.h"
#include "doctor/startup.h"

namespace covey::doctor {

// The facts, and what would start in one environment. The repair tries many.
struct Setup {
  const Facts& facts;
  Environment environment;
  std::vector<Startup> startups = simulate_startups(facts, environment);
  std::vector<gpu::GpuInfo> gpus = facts.host.visible_gpus(environment);

  std::span<const Startup> frameworks() const { return std::span(startups).subspan(1); }
};

// devices.cpp
void check_kernel_driver(const Setup& setup, Findings& findings);
void check_nodes(const Setup& setup, Findings& findings);
void check_permissions(const Setup& setup, Findings& findings);
void check_fabric_manager(const Setup& setup, Findings& findings);
void check_variables(const Setup& setup, Findings& findings);

// driver.cpp
void check_libcuda(const Setup& setup, Findings& findings);
void check_driver_age(const Setup& setup, Findings& findings);

// builds.cpp
void check_cpu_builds(const Setup& setup, Findings& findings);
void check_gpu_code(const Setup& setup, Findings& findings);
void check_wheel_collisions(const Setup& setup, Findings& findings);
void explain_log_lines(const Setup& setup, Findings& findings);

// libraries.cpp
void check_missing_libraries(const Setup& setup, Findings& findings);
void check_symbols(const Setup& setup, Findings& findings);
void check_releases(const Setup& setup, Findings& findings);

// foreign_copies.cpp
void check_cudnn_holes(const Setup& setup, Findings& findings);
void check_second_copies(const Setup& setup, Findings& findings);

// compilers.cpp
void check_ptxas(const Setup& setup, Findings& findings);
void check_libdevice(const Setup& setup, Findings& findings);

// advice.cpp: the ways to get another copy of a library, and the commands that Covey leaves to the user.
std::vector<Change> ways_round(const Startup& startup, const Path& bad, const std::vector<Path>& copies,
                               const Tree& tree);
Change give_name(const Facts& facts, const std::string& name, const Path& file);
std::vector<std::string> evidence_of(const Loaded& file);
std::string install_gpu_build(const Facts& facts, const Framework& framework);
std::string install_libraries(const Facts& facts, const Framework& framework, const std::string& part);

}  // namespace covey::doctor
