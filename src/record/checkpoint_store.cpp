#include "record/checkpoint_store.h"

#include "base/error.h"
#include "base/log.h"

namespace covey {

namespace {

std::optional<Checkpoint> read_checkpoint(const Path& path) {
  std::string bytes;
  try {
    bytes = read_file(path);
  } catch (const Error& unreadable) {
    log::warning(unreadable.what());
    return std::nullopt;
  }
  try {
    return decode_checkpoint(bytes, path.string());
  } catch (const DamagedCheckpoint& damage) {
    log::warning(damage.what());
    return std::nullopt;
  }
}

}  // namespace

std::optional<Checkpoint> CheckpointStore::load() {
  for (const Path& path : {latest(), previous()}) {
    if (!std::filesystem::exists(path)) continue;
    if (std::optional<Checkpoint> checkpoint = read_checkpoint(path)) {
      latest_is_sound_ = path == latest();
      return checkpoint;
    }
  }
  // A run that died before its first checkpoint has written no model, and at most part of that checkpoint.
  bool holds_more = std::filesystem::exists(folder_.model());
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder_.checkpoints(), absent)) {
    holds_more =
        holds_more || (entry.path().extension() != kPartialSuffix && entry.path() != folder_.client_states());
  }
  if (!holds_more) return std::nullopt;
  throw bad_input(
      fmt::format("every checkpoint in {} is damaged or missing", folder_.checkpoints().string()),
      "restore them from a copy, or start a new run with its init set to this run's model.safetensors");
}

void CheckpointStore::save(const Checkpoint& checkpoint) {
  const auto write = checkpoint.setup.server.privacy ? write_secret : write_in_pieces;
  write(latest(), encode_checkpoint(checkpoint), [&] {
    std::error_code harmless;
    if (latest_is_sound_) std::filesystem::rename(latest(), previous(), harmless);
    latest_is_sound_ = false;
  });
  latest_is_sound_ = true;
}

}  // namespace covey
