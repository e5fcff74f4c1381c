#include "gpu/requests.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace covey::gpu {
namespace {

// "[0,1],2" has the groups "0,1" and "2". Empty for "all".
std::vector<std::string> split_groups(const std::string& list) {
  if (list.find('[') == std::string::npos) return parse_gpu_list(list);
  std::vector<std::string> groups(1);
  int depth = 0;
  for (const char letter : list) {
    depth += letter == '[' ? 1 : letter == ']' ? -1 : 0;
    if (depth < 0 || depth > 1) break;
    if (letter == ',' && depth == 0) {
      groups.emplace_back();
    } else {
      groups.back() += letter;
    }
  }
  if (depth != 0) {
    throw bad_input(fmt::format("gpus: the brackets of {} do not pair up", in_quotes(list)),
                    "write groups as [0,1],[2,3]");
  }
  return groups;
}

int64_t smallest_in(const Keys& group, const Monitor& monitor) {
  int64_t smallest = INT64_MAX;
  for (const std::string& key : group) smallest = std::min(smallest, monitor.find(key)->total_bytes);
  return smallest;
}

}  // namespace

Request request_among(const std::vector<GpuInfo>& visible, const std::string& list,
                      std::optional<int> count) {
  Request request;
  std::vector<std::string> groups = split_groups(list);
  for (size_t index = 0; parse_gpu_list(list).empty() && index < visible.size(); ++index) {
    groups.push_back(std::to_string(visible[index].index));
  }
  bool is_grouped = false;
  for (const std::string& group : groups) {
    Keys keys;
    for (const GpuInfo& gpu : select_gpus(visible, parse_gpu_list(group))) keys.push_back(gpu.key());
    is_grouped = is_grouped || keys.size() > 1;
    if (std::ranges::count(request.groups, keys) == 0) request.groups.push_back(keys);
  }
  const auto has_another_size = [&](const Keys& group) { return count && std::ssize(group) != *count; };
  if (is_grouped && std::ranges::any_of(request.groups, has_another_size)) {
    throw bad_input(fmt::format("trainer.gpus_per_client is {}, and a group of {} has another size", *count,
                                in_quotes(list)),
                    "remove gpus_per_client: each client takes one group");
  }
  request.take = is_grouped ? 1 : count.value_or(1);
  if (request.take > std::ssize(request.groups)) {
    throw bad_input(fmt::format("trainer.gpus_per_client is {}, and the job may use {}", request.take,
                                format_count(std::ssize(request.groups), "GPU")),
                    "lower it, or widen --gpus or CUDA_VISIBLE_DEVICES");
  }
  const auto is_named_instance = [&](const GpuInfo& gpu) {
    return gpu.uuid.starts_with("MIG-") && request.names(gpu.key());
  };
  if ((is_grouped || request.take > 1) && std::ranges::any_of(visible, is_named_instance)) {
    throw bad_input("a process can use only one MIG instance, and several GPUs are asked for",
                    "ask for one GPU, or leave the MIG instances out of --gpus");
  }
  return request;
}

int64_t most_bytes(const Request& request, const Monitor& monitor) {
  std::vector<int64_t> sizes(request.groups.size());
  std::ranges::transform(request.groups, sizes.begin(),
                         [&](const Keys& group) { return smallest_in(group, monitor); });
  std::ranges::sort(sizes, std::greater());
  return sizes.at(request.take - 1);
}

Request sized(Request request, int64_t bytes, const Monitor& monitor, const std::string& origin) {
  if (const int64_t most = most_bytes(request, monitor); bytes > most) {
    throw bad_input(fmt::format("{}: {} can never fit: the most that {} is {}", origin, format_bytes(bytes),
                                request.take == 1 ? "a GPU here has"
                                                  : fmt::format("{} GPUs here each have", request.take),
                                format_bytes(most)),
                    "ask for less, or use a larger GPU");
  }
  std::erase_if(request.groups, [&](const Keys& group) { return smallest_in(group, monitor) < bytes; });
  request.bytes = bytes;
  return request;
}

Request alone(Request request, const Monitor& monitor) {
  request.alone = true;
  request.bytes = 1024 * kMiB;
  for (const Keys& group : request.groups) {
    if (const int64_t total = smallest_in(group, monitor); total > 0) {
      request.bytes = std::min(request.bytes, total / 8);
    }
  }
  return request;
}

std::string visible_devices(const std::vector<GpuInfo>& gpus) {
  std::vector<std::string> names(gpus.size());
  // A UUID means the same in any order of devices. A board's one GPU may have none that CUDA knows.
  std::ranges::transform(gpus, names.begin(),
                         [](const GpuInfo& gpu) { return gpu.shares_host_memory ? "0" : gpu.uuid; });
  return join(names, ",");
}

}  // namespace covey::gpu
