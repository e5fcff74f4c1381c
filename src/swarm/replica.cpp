#include "swarm/replica.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "net/pki/digest.h"
#include "net/refusal.h"

namespace covey::swarm {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOfferPrefix = "offer-";

// A checkpoint is never written again once it has a name, so its bytes can be read where they lie.
std::shared_ptr<const char> map_checkpoint(const Descriptor& file, int64_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file.get(), 0);
  if (start == MAP_FAILED) throw system_failure("read a checkpoint");
  return {static_cast<const char*>(start), [start, bytes](const char* /*same*/) { munmap(start, bytes); }};
}

SharedState read_download(const Path& path) {
  try {
    return read_state(path);
  } catch (const DamagedCheckpoint& damage) {
    throw net::Refusal(net::Code::DATA_LOSS, damage.what());
  }
}

}  // namespace

ModelState State::load_model() const {
  const std::shared_ptr<const char> mapped = map_checkpoint(file, bytes);
  try {
    ModelState model = decode_checkpoint({mapped.get(), static_cast<size_t>(bytes)},
                                         fmt::format("the checkpoint of round {} on this disk", offer.round))
                           .model;
    model.metadata = note.metadata;
    return model;
  } catch (const DamagedCheckpoint& damage) {
    throw failure(damage.what(), "check the disk, and start the peer again, which fetches it from another");
  }
}

SharedState read_state(const Path& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw DamagedCheckpoint(path.string(), system_failure("open it").what());
  const int64_t size = lseek(file.get(), 0, SEEK_END);
  if (size <= 0) throw DamagedCheckpoint(path.string(), "it is empty");
  const std::shared_ptr<const char> mapped = map_checkpoint(file, size);
  const std::string_view bytes(mapped.get(), size);
  StoredTensors weights{file.get()};
  const Checkpoint found = outline_checkpoint(bytes, path.string(), weights.tensors);
  if (!found.swarm) throw DamagedCheckpoint(path.string(), "it is not a swarm's");
  const Offer offer{found.progress.round, found.swarm->term, net::in_hex(net::sha256(bytes))};
  return std::make_shared<const State>(State{offer,
                                             found.setup,
                                             found.progress,
                                             *found.swarm,
                                             std::move(file),
                                             size,
                                             {weights.descriptor, without_sent_state(weights.tensors)},
                                             found.model.record,
                                             weights});
}

Replica::Replica(const RunFolder& folder, std::shared_ptr<const Tensors> starting_weights)
    : folder_(folder), starting_weights_(std::move(starting_weights)), log_(folder.metrics()) {
  for (const Path& path : fs::directory_iterator(folder.checkpoints())) {
    const bool is_offer = path.filename().string().starts_with(kOfferPrefix);
    if (path.extension() == kPartialSuffix) {
      fs::remove(path);
    } else if (is_offer || path == folder.latest_checkpoint()) {
      try {
        const SharedState state = read_state(path);
        offers_[state->offer.term] = {path, state};
      } catch (const DamagedCheckpoint& damage) {
        log::warning(fmt::format("{}, so another peer's copy is needed", damage.what()));
      }
    }
  }
}

Tensors Replica::completed(Tensors weights) const {
  if (!starting_weights_) return weights;
  Tensors whole = overlaid(*starting_weights_, weights);
  whole.add_all(std::string(kSentStatePrefix), with_prefix_removed(weights, kSentStatePrefix));
  return whole;
}

StoredTensors Replica::completed(const StoredTensors& weights, const Descriptor& file) const {
  return starting_weights_ ? covey::store(completed(load(weights)), file.get()) : weights;
}

Path Replica::offer_path(int64_t term) const {
  return folder_.checkpoints() / fmt::format("{}{}.ckpt", kOfferPrefix, term);
}

SharedState Replica::held() const {
  const std::lock_guard lock(mutex_);
  return held_;
}

SharedState Replica::await(int round) const {
  std::unique_lock lock(mutex_);
  adopted_.wait_for(lock, std::chrono::milliseconds(100),
                    [&] { return held_ && held_->offer.round >= round; });
  return held_;
}

SharedState Replica::find(const Offer& offer) const {
  const std::lock_guard lock(mutex_);
  if (offers_.contains(offer.term)) {
    const SharedState& state = offers_.at(offer.term).state;
    if (state->offer.sha256 == offer.sha256 && log_.has(state->log_start())) return state;
  }
  return held_ && held_->offer.round >= offer.round ? held_ : nullptr;
}

Descriptor Replica::open_log() const {
  return opened(open(log_.path().c_str(), O_RDONLY | O_CLOEXEC), "read " + log_.path().string());
}

SharedState Replica::store(const Checkpoint& checkpoint) {
  const Path path = offer_path(checkpoint.swarm.value().term);
  write_in_pieces(path, encode_checkpoint(checkpoint));
  SharedState state = read_state(path);
  const std::lock_guard lock(mutex_);
  offers_[state->offer.term] = {path, state};
  return state;
}

bool Replica::mend_log(const State& state, const RoundLog::Mark& start, std::string_view lines) {
  const std::lock_guard lock(mutex_);
  const RoundLog::Mark wanted = state.log_start();
  if (log_.has(wanted)) return true;
  lines = lines.substr(0, std::max<int64_t>(0, wanted.bytes - start.bytes));
  if (start.after(lines) != wanted) return false;
  log_.write_from(start, lines);
  return true;
}

SharedState Replica::obtain(const Offer& offer, const Download& download) {
  const std::lock_guard one_at_a_time(downloading_);
  if (SharedState state = find(offer)) return state;
  const Path partial = folder_.checkpoints() / (std::string("incoming") + kPartialSuffix);
  std::unique_lock lock(mutex_);
  const RoundLog::Mark own_end = log_.end();
  lock.unlock();
  // If the lines do not follow from this peer's, its log is damaged, and it takes the whole of the other's.
  for (const RoundLog::Mark& start : {own_end, RoundLog::Mark()}) {
    fs::remove(partial);
    const std::string action = "write " + partial.string();
    const Descriptor file = opened(open(partial.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666), action);
    const std::string lines = download(start.bytes, file);
    SharedState state = read_download(partial);
    if (state->offer.round < offer.round ||
        (state->offer.term == offer.term && state->offer.sha256 != offer.sha256)) {
      throw net::Refusal(net::Code::DATA_LOSS, "its checkpoint does not match the ledger's SHA-256");
    }
    if (!mend_log(*state, start, lines)) continue;
    if (fsync(file.get()) != 0) throw system_failure(action);
    const Path path = offer_path(state->offer.term);
    fs::rename(partial, path);
    sync_folder(folder_.checkpoints());
    lock.lock();
    offers_[state->offer.term] = {path, state};
    return state;
  }
  throw net::Refusal(net::Code::DATA_LOSS, "its metrics.jsonl does not match its checkpoint");
}

bool Replica::adopt(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  if (held_ && held_->offer.round >= entry.round) return true;
  const auto found = offers_.find(entry.term);
  if (found == offers_.end()) return false;
  const auto [path, state] = found->second;
  if (state->offer.sha256 != entry.state_sha256 || !log_.has(state->log_start())) return false;
  if (!log_.has(state->log_end())) log_.write_from(state->log_start(), state->note.line);
  // Under either name it is found again, so these need not wait for the disk.
  if (path != folder_.latest_checkpoint()) {
    std::error_code absent;
    fs::rename(folder_.latest_checkpoint(), folder_.previous_checkpoint(), absent);
    fs::rename(path, folder_.latest_checkpoint());
  }
  std::erase_if(offers_, [&](const auto& other) {
    return other.first == entry.term || other.second.path == folder_.latest_checkpoint();
  });
  held_ = state;
  adopted_.notify_all();
  return true;
}

void Replica::prune(const View& view) {
  const std::lock_guard lock(mutex_);
  std::erase_if(offers_, [&](const auto& entry) {
    const auto& [term, stored] = entry;
    if (term > view.revision || term == view.term || (view.head && term == view.head->term) ||
        stored.path == folder_.latest_checkpoint()) {
      return false;
    }
    std::error_code harmless;
    fs::remove(stored.path, harmless);
    return true;
  });
}

}  // namespace covey::swarm
