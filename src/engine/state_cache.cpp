#include "engine/state_cache.h"

#include <cstdlib>
#include <future>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {

StateCache::StateCache(Device& device, StateLayout layout, std::span<ClientStore* const> stores, int capacity,
                       int threads)
    : device_(device), layout_(std::move(layout)), threads_(threads), places_(stores.size() + capacity) {
  const int64_t bytes = std::ssize(places_) * layout_.floats() * kFloatBytes;
  memory_ = device.allocate(bytes);
  if (device.reads_host_memory()) advise_huge_pages(memory_.get(), bytes);
  for (ClientStore* store : stores) store->set_cache(&runs_.emplace_back(*this, *store));
  for (auto place = static_cast<int>(places_.size()); place-- > std::ssize(stores);) free_.push_back(place);
}

StateCache::~StateCache() {
  for (const Run& run : runs_) run.store.set_cache(nullptr);
}

int64_t StateCache::allowance(const Device& device, int64_t free_bytes) {
  const char* stated = std::getenv("COVEY_STATE_MEMORY");
  // On the host, the system keeps more of the file in whatever memory is spare.
  if (stated == nullptr)
    return device.reads_host_memory() ? std::min(free_bytes / 4, 4096 * kMiB) : free_bytes / 2;
  if (const std::optional<int64_t> bytes = parse_bytes(stated)) return std::min(*bytes, free_bytes);
  throw bad_input(fmt::format("COVEY_STATE_MEMORY is {}, which is not a size", in_quotes(stated)),
                  "set it to one such as 8GiB, or unset it");
}

std::span<float> StateCache::floats_at(int place) const {
  return {records() + place * layout_.floats(), static_cast<size_t>(layout_.floats())};
}

void StateCache::set_initial(int run, const Tensors& state) {
  std::vector<float> floats(layout_.floats());
  layout_.pack(state, floats);
  device_.upload_all(floats_at(run).data(), floats);
  runs_[run].has_initial = true;
}

void StateCache::vacate(int place) {
  runs_[places_[place].run].places.erase(places_[place].record);
  by_age_.erase(places_[place].age);
  free_.push_back(place);
}

int StateCache::take_place(int run, RecordId record) {
  if (free_.empty()) {
    const int oldest = by_age_.front();
    if (const Place& held = places_[oldest]; held.is_unwritten)
      leaving_.push_back({oldest, held.run, held.record});
    vacate(oldest);
  }
  const int place = free_.back();
  free_.pop_back();
  places_[place] = {run, record, false, by_age_.insert(by_age_.end(), place)};
  return runs_[run].places[record] = place;
}

int StateCache::place_to_read(int run, RecordId record) {
  if (record == kNoRecord) return run;
  const auto found = runs_[run].places.find(record);
  if (found == runs_[run].places.end())
    return coming_.emplace_back(Move{take_place(run, record), run, record}).place;
  by_age_.splice(by_age_.end(), by_age_, places_[found->second].age);
  return found->second;
}

int StateCache::place_to_write(int run, RecordId record) {
  const int place = take_place(run, record);
  places_[place].is_unwritten = true;
  return place;
}

void StateCache::fill() {
  // If the disk fails, the records that were leaving are lost, and so no checkpoint may name them.
  for (const Move& move : leaving_) runs_[move.run].store.expect_write(move.record);
  carry(std::exchange(leaving_, {}), true);
  carry(std::exchange(coming_, {}), false);
}

void StateCache::carry(std::span<const Move> moves, bool to_store) {
  const bool is_in_place = device_.reads_host_memory();
  const auto carry_share = [&](size_t first, size_t stride) {
    std::vector<float> staging(is_in_place ? 0 : layout_.floats());
    for (size_t index = first; index < moves.size(); index += stride) {
      const auto [place, run, record] = moves[index];
      const std::span<float> floats = is_in_place ? floats_at(place) : staging;
      if (to_store) {
        if (!is_in_place) device_.download(std::as_writable_bytes(floats), floats_at(place).data());
        runs_[run].store.write(record, layout_.unpack(floats));
      } else {
        layout_.pack(runs_[run].store.read_file_copy(record), floats);
        if (!is_in_place) device_.upload_all(floats_at(place).data(), floats);
      }
    }
  };
  if (moves.empty()) return;
  for (const Run& run : runs_) run.store.descriptor();
  const size_t threads = is_in_place ? std::min<size_t>(threads_, moves.size()) : 1;
  std::vector<std::future<void>> others;
  for (size_t thread = 1; thread < threads; ++thread)
    others.push_back(std::async(std::launch::async, carry_share, thread, threads));
  carry_share(0, threads);
  for (std::future<void>& other : others) other.get();
}

void StateCache::Run::write_back(std::span<const RecordId> records) {
  std::vector<Move> moves;
  for (const RecordId record : records) {
    const auto found = places.find(record);
    if (found == places.end() || !std::exchange(cache.places_[found->second].is_unwritten, false)) continue;
    moves.push_back({found->second, cache.places_[found->second].run, record});
    store.expect_write(record);
  }
  cache.carry(moves, true);
}

void StateCache::Run::retire(RecordId record, bool is_needed) {
  const auto found = places.find(record);
  if (found != places.end() && !(is_needed && cache.places_[found->second].is_unwritten))
    cache.vacate(found->second);
}

}  // namespace covey
