#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "gpu/lease.h"

namespace covey {
namespace {

using GpuJson = nlohmann::ordered_json;

GpuJson describe_claim(const gpu::Claim& claim) {
  return {{"pid", claim.pid},
          {"user", claim.user},
          {"label", claim.label},
          {"memory_bytes", claim.request.alone ? GpuJson() : GpuJson(claim.request.bytes)}};
}

GpuJson describe_gpus() {
  gpu::Monitor monitor(gpu::find_gpus());
  GpuJson state = {{"gpus", GpuJson::array()}, {"waiting", GpuJson::array()}};
  if (monitor.gpus().empty()) return state;
  const std::vector<gpu::Claim> claims = gpu::LeaseTable().claims();
  const gpu::Rooms rooms = gpu::survey(monitor, claims);
  for (const gpu::GpuInfo& gpu : monitor.gpus()) {
    const gpu::Reading& reading = monitor.read(gpu, 1);
    GpuJson holders = GpuJson::array();
    for (const gpu::Claim& claim : claims) {
      if (claim.holds(gpu.key())) holders.push_back(describe_claim(claim));
    }
    state["gpus"].push_back({{"index", gpu.index},
                             {"name", gpu.name},
                             {"uuid", gpu.uuid},
                             {"total_bytes", gpu.total_bytes},
                             {"free_bytes", reading.free_bytes},
                             {"available_bytes", rooms.at(gpu.key()).available},
                             {"busy", reading.busy ? GpuJson(*reading.busy) : GpuJson()},
                             {"holders", holders}});
  }
  for (const gpu::Claim& claim : claims) {
    if (claim.waits()) state["waiting"].push_back(describe_claim(claim));
  }
  return state;
}

void print_claims(const GpuJson& claims, const char* heading) {
  for (const GpuJson& claim : claims) {
    fmt::print("{}{} ({}, process {}), {}\n", heading, printable(claim["label"].get<std::string>()),
               printable(claim["user"].get<std::string>()), claim["pid"].get<int>(),
               claim["memory_bytes"].is_null() ? "a whole GPU" : format_bytes(claim["memory_bytes"]));
  }
}

}  // namespace

void gpus_command(bool json) {
  const GpuJson state = describe_gpus();
  if (json) return fmt::print("{}\n", json_text(state, 2));
  if (state["gpus"].empty()) fmt::print("{}\n", printable(gpu::explain_absence().cause));
  for (const GpuJson& gpu : state["gpus"]) {
    fmt::print("GPU {}: {} ({})\n  {} in all, {} free, {} to give{}\n", gpu["index"].get<int>(),
               printable(gpu["name"].get<std::string>()), printable(gpu["uuid"].get<std::string>()),
               format_bytes(gpu["total_bytes"]), format_bytes(gpu["free_bytes"]),
               format_bytes(gpu["available_bytes"]),
               gpu["busy"].is_null() ? "" : fmt::format("; {:.0f}% busy", 100 * gpu["busy"].get<double>()));
    print_claims(gpu["holders"], "  held by ");
  }
  print_claims(state["waiting"], "waiting: ");
}

}  // namespace covey
