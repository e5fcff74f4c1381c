// libnvidia-ml.so.1 for machines without a GPU. tests/python/fake_gpus.py describes the files that it reads.
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

namespace {

enum : int { kSuccess = 0, kNotSupported = 3, kNotFound = 6, kInsufficientSize = 7, kDriverNotLoaded = 9 };

struct Card {
  std::string uuid;
  uint64_t mib = 0;
  std::string kind;
  std::vector<Card> instances = {};
};

struct Process {
  unsigned pid;
  uint64_t bytes;
  unsigned instances[2];
};

std::filesystem::path folder;
std::vector<Card> cards;

// For a while after the process is first missed.
bool lingers(const std::string& pid) {
  static std::map<std::string, std::chrono::steady_clock::time_point> missed;
  const auto now = std::chrono::steady_clock::now();
  return now - missed.emplace(pid, now).first->second < std::chrono::milliseconds(200);
}

std::vector<Process> processes_on(const Card& card) {
  std::vector<Process> processes;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "use")) {
    const std::string pid = entry.path().stem();
    std::string uuid;
    uint64_t mib = 0;
    // A process that has exited has no memory map, even before it is reaped.
    char mapped = 0;
    if (std::ifstream(entry.path()) >> uuid >> mib && uuid == card.uuid &&
        (std::ifstream("/proc/" + pid + "/maps") >> mapped || (card.kind == "lingering" && lingers(pid)))) {
      processes.push_back({static_cast<unsigned>(std::stoul(pid)), mib << 20, {}});
    }
  }
  return processes;
}

int copy_text(char* target, unsigned size, const std::string& text) {
  return static_cast<unsigned>(std::snprintf(target, size, "%s", text.c_str())) < size ? kSuccess
                                                                                       : kInsufficientSize;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() {
  const char* chosen = std::getenv("COVEY_STAND_IN_NVML");
  if (chosen == nullptr) return kDriverNotLoaded;
  folder = chosen;
  std::ifstream lines(folder / "cards");
  for (Card card; lines >> card.uuid >> card.mib >> card.kind;) {
    (card.kind == "instance" ? cards.back().instances : cards).push_back(card);
  }
  return kSuccess;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = cards.size();
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card** card) {
  *card = &cards.at(index);
  return kSuccess;
}

int nvmlDeviceGetName(const Card* card, char* name, unsigned size) {
  return copy_text(name, size, "Stand-in " + std::to_string(card->mib) + " MiB");
}

int nvmlDeviceGetUUID(const Card* card, char* uuid, unsigned size) {
  return copy_text(uuid, size, card->uuid);
}

int nvmlDeviceGetMemoryInfo(const Card* card, uint64_t* total_free_used) {
  if (card->kind == "jetson") return kNotSupported;
  uint64_t used = 0;
  for (const Process& process : processes_on(*card)) used += process.bytes;
  total_free_used[0] = card->mib << 20;
  total_free_used[1] = total_free_used[0] - used;
  total_free_used[2] = used;
  return kSuccess;
}

int nvmlDeviceGetComputeRunningProcesses_v2(const Card* card, unsigned* count, Process* listed) {
  if (card->kind == "opaque" || card->kind == "lingering" || card->kind == "jetson") return kNotSupported;
  std::vector<Process> processes = card->kind == "silent" ? std::vector<Process>() : processes_on(*card);
  for (Process& process : processes) process.pid = card->kind == "foreign" ? 1 : process.pid;
  const bool fits = processes.size() <= *count;
  *count = processes.size();
  if (fits) std::copy(processes.begin(), processes.end(), listed);
  return fits ? kSuccess : kInsufficientSize;
}

int nvmlDeviceGetUtilizationRates(const Card* card, unsigned* percent) {
  percent[0] = processes_on(*card).empty() ? 0 : 100;
  return kSuccess;
}

int nvmlDeviceGetComputeMode(const Card* card, int* mode) {
  *mode = card->kind == "exclusive" ? 3 : 0;
  return kSuccess;
}

int nvmlDeviceGetMigMode(const Card* card, unsigned* mode, unsigned* pending) {
  *mode = *pending = card->instances.empty() ? 0 : 1;
  return kSuccess;
}

int nvmlDeviceGetMaxMigDeviceCount(const Card* /*card*/, unsigned* count) {
  *count = 7;
  return kSuccess;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Card* card, unsigned index, Card** instance) {
  if (index >= card->instances.size()) return kNotFound;
  *instance = &card->instances[index];
  return kSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
