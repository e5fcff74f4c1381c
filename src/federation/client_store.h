// What each client keeps from round to round, in one file of records that are all alike. A record is never
// changed while anything refers to it, so a round or a checkpoint is committed by switching an index.
#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "base/descriptor.h"
#include "base/files.h"
#include "tensor/stored_tensors.h"

namespace covey {

// A record's place in the file.
using RecordId = int;
constexpr RecordId kNoRecord = -1;

// Holds records that the file may not have yet.
class RecordCache {
 public:
  virtual ~RecordCache() = default;

  // Writes those that the file lacks to their store.
  virtual void write_back(std::span<const RecordId> records) = 0;

  // No round will read it again. If it `is_needed` all the same, it must still reach the file.
  virtual void retire(RecordId record, bool is_needed) = 0;
};

struct StateDescription {
  std::vector<TensorInfo> tensors = {};
  std::map<std::string, std::string> aliases = {};  // as for `own_model`
};

class ClientStore {
 public:
  // Until `open`, its records go in a temporary file.
  ClientStore(StateDescription description, int clients, std::function<std::string(int)> name_of);

  // For reading alone, as a checkpoint's `index` has it.
  static ClientStore of_run(const Path& file, const Tensors& index);

  // `index` is empty for a new run. Throws bad input if it is of other state than this store's.
  void open(const Path& file, const Tensors& index);

  // It must outlive its use here.
  void set_cache(RecordCache* cache) { cache_ = cache; }

  const StateDescription& description() const { return description_; }
  int client_count() const { return static_cast<int>(current_.size()); }
  std::string client_name(int client) const { return name_of_(client); }

  // As of the last round that was committed, or of the best one. kNoRecord if the client had not been
  // counted.
  RecordId record_of(int client) const { return current_[client]; }
  RecordId best_record_of(int client) const { return best_.empty() ? kNoRecord : best_[client]; }

  // A round gives each of its clients a new record, accepts those of the updates that count, and commits.
  RecordId stage(int client);
  RecordId staged_record_of(int client) const { return staged_.at(client).record; }
  void accept(int client);
  void commit();
  void abandon();

  // For a store that is handed its clients' state with each task. Null is none.
  void replace(int client, const Tensors* state);

  // The first takes tensors in the description's order. The others throw bad input if the record is damaged.
  void write(RecordId record, const Tensors& state);
  Tensors read(RecordId record);
  StoredTensors locate(RecordId record);

  // For a cache. Once the file is there, threads may `write` and read different records at once.
  int descriptor();
  Tensors read_file_copy(RecordId record) const;

  // Until it is written, `save` refuses to name the record.
  void expect_write(RecordId record) { checksums_[record] = kUnwritten; }

  void mark_best();

  // Writes what has changed, and returns a checkpoint's index. Its records stay until two more have been
  // made.
  Tensors save();

  // Waits for the disk. Safe in another thread.
  void sync() const;

 private:
  static constexpr uint64_t kUnwritten = 0;

  struct Staged {
    RecordId record = kNoRecord;
    bool is_accepted = false;
  };

  RecordId allocate();
  void hold(std::span<const RecordId> records);
  void release(RecordId record);
  void restore(const Tensors& index);

  StateDescription description_;
  int64_t record_bytes_;
  std::function<std::string(int)> name_of_;
  Path path_;
  Descriptor file_;
  RecordCache* cache_ = nullptr;
  std::vector<RecordId> current_;
  std::vector<RecordId> best_;
  std::unordered_map<int, Staged> staged_;
  std::deque<std::vector<RecordId>> checkpoints_;  // the records of each
  std::vector<uint8_t> holders_;                   // by record
  std::vector<uint64_t> checksums_;
  std::set<RecordId> free_;
  std::string names_;  // as an index has them
};

}  // namespace covey
