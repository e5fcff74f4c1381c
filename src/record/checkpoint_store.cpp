#include "record/checkpoint_store.h"

#include "base/error.h"
#include "base/log.h"

namespace covey {

std::optional<Checkpoint> CheckpointStore::load() {
  bool any_damaged = false;
  for (const Path& path : {latest(), previous()}) {
    if (!std::filesystem::exists(path)) continue;
    if (std::optional<Checkpoint> checkpoint = decode_checkpoint(read_file(path), path.string())) {
      latest_is_sound_ = path == latest();
      return checkpoint;
    }
    log::warning(fmt::format("{} is damaged: its checksum does not match", path.string()));
    any_damaged = true;
  }
  if (!any_damaged) return std::nullopt;
  throw bad_input(
      fmt::format("every checkpoint in {} is damaged", folder_.checkpoints().string()),
      "restore them from a copy, or start a new run with its init set to this run's model.safetensors");
}

void CheckpointStore::save(const Checkpoint& checkpoint) {
  write_atomically(latest(), encode_checkpoint(checkpoint), [&] {
    std::error_code harmless;
    if (latest_is_sound_) std::filesystem::rename(latest(), previous(), harmless);
    latest_is_sound_ = false;
  });
  latest_is_sound_ = true;
}

}  // namespace covey
