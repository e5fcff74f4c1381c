#include "doctor/cudnn_parts.h"

#include <fmt/core.h>

#include <algorithm>

#include "doctor/nvidia_files.h"

namespace covey::doctor {
namespace {

// Those that it names, that lie beside it or that its wheel lists, each as "libcudnn_ops.so".
std::set<std::string> parts_of_cudnn(const Facts& facts, const Loaded& cudnn, const Version& release) {
  std::vector<Path> files = facts.tree.list(cudnn.real.parent_path(), "libcudnn_*");
  for (const Distribution* wheel : owners_of(facts, cudnn.path)) {
    for (const auto& [file, size] : wheel->libraries) files.push_back(file);
  }
  std::set<std::string> parts = facts.cudnn_parts_named_in(cudnn.real);
  const std::string suffix = fmt::format(".so.{}", release.part(0));
  for (const Path& file : files) {
    const std::string name = file.filename();
    if (name.starts_with("libcudnn_") && name.ends_with(suffix)) parts.insert(file.stem().string());
  }
  // The first release to ask for this one does not ship it.
  if (release.minor_release() == Version{9, 20}) parts.insert("libcudnn_engines_tensor_ir.so");
  return parts;
}

// Release 9 tries its whole number as the suffix, then less and less of it, and takes any that loads.
void open_cudnn_part(const Facts& facts, Process& process, const std::string& part, const Version& release,
                     const Path& caller) {
  for (size_t count = std::min<size_t>(release.parts.size(), 3) + 1; count-- > 0;) {
    if (release.part(0) == 8 && count != 1) continue;
    std::string name = part;
    for (size_t index = 0; index < count; ++index) name += fmt::format(".{}", release.part(index));
    const Path file = process.locate(name, caller);
    if (!file.empty() && facts.tree.real(file) != kNullDevice) return process.open(name, caller);
  }
}

}  // namespace

const Loaded* find_cudnn(const Process& process) {
  const auto found = std::ranges::find_if(process.loaded(), [](const Loaded& file) {
    return file.path.filename().string().starts_with("libcudnn.so.");
  });
  return found != process.loaded().end() ? &*found : nullptr;
}

void open_cudnn_parts(const Facts& facts, Process& process) {
  if (find_cudnn(process) == nullptr) return;
  // A copy, since opening more moves the list.
  const Loaded cudnn = *find_cudnn(process);
  const int major = Version::after(cudnn.path.filename().string(), ".so.").part(0);
  if (major < 8) return;
  const Version release = std::max(release_of(facts, cudnn.path), Version{major});

  std::set<std::string> parts = parts_of_cudnn(facts, cudnn, release);
  // From release 9, the graph library comes first, and opens the engines.
  const std::string graph = "libcudnn_graph.so";
  if (parts.contains(graph)) open_cudnn_part(facts, process, graph, release, cudnn.path);
  if (const Loaded* opened = process.find(fmt::format("{}.{}", graph, major))) {
    const Loaded caller = *opened;
    for (const std::string& part : facts.cudnn_parts_named_in(caller.real)) {
      open_cudnn_part(facts, process, part, release, caller.path);
      parts.erase(part);
    }
  }
  for (const std::string& part : parts) open_cudnn_part(facts, process, part, release, cudnn.path);

  // Release 8 asks for the driver by a name that other systems have, and WSL's cache lacks.
  if (major == 8 && facts.host.is_wsl) {
    const Loaded* convolutions = process.find("libcudnn_cnn_infer.so.8");
    process.open("libcuda.so", Path(convolutions != nullptr ? convolutions->path : cudnn.path));
  }
}

bool fills_hole_in_cudnn(const Facts& facts, const Process& process, const Loaded& file) {
  const Loaded* cudnn = find_cudnn(process);
  const std::string name = file.path.filename();
  if (cudnn == nullptr || !name.starts_with("libcudnn_")) return false;
  const Path folder = cudnn->real.parent_path();
  const int major = Version::after(cudnn->path.filename().string(), ".so.").part(0);
  return file.real.parent_path() != folder &&
         !facts.tree.is_file(folder / fmt::format("{}.so.{}", stem_of(name), major));
}

}  // namespace covey::doctor
