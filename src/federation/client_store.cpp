#include "federation/client_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/json.h"
#include "base/text.h"

namespace covey {
namespace {

// The one that is being written, and the two on the disk.
constexpr size_t kHeldIndexes = 3;

template <class Item>
void add_list(Tensors& index, const char* name, std::span<const Item> items) {
  const ElementType type{sizeof(Item) == 1 ? ElementType::Kind::Unsigned : ElementType::Kind::Signed,
                         sizeof(Item)};
  std::ranges::copy(std::as_bytes(items), index.add(name, type, {std::ssize(items)}).begin());
}

template <class List>
List list_in(const Tensors& index, const char* name) {
  const std::span<const std::byte> bytes = index.bytes(index.at(name));
  List list(bytes.size() / sizeof(typename List::value_type), 0);
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(list)).begin());
  return list;
}

std::string text_of(const StateDescription& description) {
  nlohmann::json tensors = nlohmann::json::array();
  for (const TensorInfo& tensor : description.tensors)
    tensors.push_back({tensor.name, to_string(tensor.type), tensor.shape});
  return json_text(nlohmann::json{{"tensors", tensors}, {"aliases", description.aliases}});
}

}  // namespace

ClientStore::ClientStore(StateDescription description, int clients, std::function<std::string(int)> name_of)
    : description_{packed(std::move(description.tensors)), std::move(description.aliases)},
      record_bytes_(packed_size(description_.tensors)),
      name_of_(std::move(name_of)),
      current_(clients, kNoRecord) {}

ClientStore ClientStore::of_run(const Path& file, const Tensors& index) {
  const auto stored = nlohmann::json::parse(list_in<std::string>(index, "description"));
  StateDescription description{{}, stored.at("aliases")};
  for (const nlohmann::json& tensor : stored.at("tensors"))
    description.tensors.push_back({tensor.at(0), number_type_named(tensor.at(1)).value(), tensor.at(2)});
  const std::vector<std::string> names = nlohmann::json::parse(list_in<std::string>(index, "names"));
  ClientStore store(std::move(description), static_cast<int>(names.size()),
                    [names](int client) { return names[client]; });
  require_readable(file);
  store.path_ = file;
  store.file_ = opened(::open(file.c_str(), O_RDONLY | O_CLOEXEC), "read " + file.string());
  store.restore(index);
  return store;
}

void ClientStore::open(const Path& file, const Tensors& index) {
  path_ = file;
  if (!index.entries().empty()) {
    if (list_in<std::string>(index, "description") != text_of(description_)) {
      throw bad_input(
          fmt::format("cannot resume: {} holds other tensors than the job's clients keep", file.string()),
          "resume with the algorithm as it was, or start a new run with another --out");
    }
    restore(index);
  }
  if (!holders_.empty() && !std::filesystem::exists(file)) {
    throw bad_input(fmt::format("cannot resume: {} is missing, and holds the clients' state", file.string()),
                    "restore it from a copy, or start a new run with another --out");
  }
  file_ = opened(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), "open " + file.string());
}

void ClientStore::restore(const Tensors& index) {
  current_ = list_in<std::vector<RecordId>>(index, "records");
  best_ = list_in<std::vector<RecordId>>(index, "best_records");
  checksums_ = list_in<std::vector<uint64_t>>(index, "checksums");
  holders_.assign(checksums_.size(), 0);
  checkpoints_ = {list_in<std::vector<RecordId>>(index, "earlier_records"), current_};
  checkpoints_.back().insert(checkpoints_.back().end(), best_.begin(), best_.end());
  for (const auto* records : {&current_, &best_, &checkpoints_.front(), &checkpoints_.back()}) hold(*records);
  for (RecordId record = 0; record < std::ssize(holders_); ++record) {
    if (holders_[record] == 0) free_.insert(record);
  }
}

int ClientStore::descriptor() {
  if (!file_) file_ = unnamed_file(std::filesystem::temp_directory_path(), "keep the clients' state");
  return file_.get();
}

RecordId ClientStore::allocate() {
  if (free_.empty()) {
    free_.insert(static_cast<RecordId>(holders_.size()));
    holders_.push_back(0);
    checksums_.push_back(0);
  }
  const RecordId record = free_.extract(free_.begin()).value();
  holders_[record] = 1;
  return record;
}

void ClientStore::hold(std::span<const RecordId> records) {
  for (const RecordId record : records) {
    if (record != kNoRecord) ++holders_.at(record);
  }
}

void ClientStore::release(RecordId record) {
  if (record == kNoRecord || --holders_[record] > 0) return;
  if (cache_ != nullptr) cache_->retire(record, false);
  free_.insert(record);
}

RecordId ClientStore::stage(int client) {
  Staged& staged = staged_[client];
  release(staged.record);
  staged = {allocate()};
  return staged.record;
}

void ClientStore::accept(int client) {
  staged_.at(client).is_accepted = true;
}

void ClientStore::commit() {
  for (auto& [client, staged] : staged_) {
    if (!staged.is_accepted) continue;
    std::swap(current_[client], staged.record);
    if (cache_ != nullptr && staged.record != kNoRecord) cache_->retire(staged.record, true);
  }
  abandon();
}

void ClientStore::abandon() {
  for (const auto& [client, staged] : staged_) release(staged.record);
  staged_.clear();
}

void ClientStore::replace(int client, const Tensors* state) {
  release(std::exchange(current_[client], kNoRecord));
  if (state != nullptr) write(current_[client] = allocate(), *state);
}

void ClientStore::write(RecordId record, const Tensors& state) {
  ensure(std::ssize(state.bytes()) == record_bytes_, "a client's state has its store's tensors");
  write_at(descriptor(), record * record_bytes_, state.bytes(), "write the clients' state");
  checksums_[record] = checksum(state.bytes());
}

Tensors ClientStore::read(RecordId record) {
  if (cache_ != nullptr) cache_->write_back({&record, 1});
  return read_file_copy(record);
}

Tensors ClientStore::read_file_copy(RecordId record) const {
  Tensors state;
  state.reserve(description_.tensors);
  bool is_whole = true;
  for (const TensorInfo& tensor : description_.tensors) {
    is_whole = is_whole && read_at(file_.get(), record * record_bytes_ + tensor.offset,
                                   state.add(tensor.name, tensor.type, tensor.shape));
  }
  if (is_whole && checksum(state.bytes()) == checksums_[record]) return state;
  throw bad_input(fmt::format("{} is damaged: a client's state {}", path_.string(),
                              is_whole ? "does not match its checksum" : "is cut short"),
                  "restore the checkpoint folder from a copy, or start a new run");
}

StoredTensors ClientStore::locate(RecordId record) {
  read(record);
  return {file_.get(), packed(description_.tensors, record * record_bytes_)};
}

void ClientStore::mark_best() {
  hold(current_);
  for (const RecordId record : std::exchange(best_, current_)) release(record);
}

Tensors ClientStore::save() {
  std::vector<RecordId> records = current_;
  records.insert(records.end(), best_.begin(), best_.end());
  std::erase(records, kNoRecord);
  if (cache_ != nullptr) cache_->write_back(records);
  if (std::ranges::any_of(records, [&](RecordId record) { return checksums_[record] == kUnwritten; })) {
    throw failure("some of the clients' state did not reach " + path_.string(),
                  "make room on that disk, and go on from the last checkpoint with --resume");
  }
  if (names_.empty()) {
    nlohmann::json names = nlohmann::json::array();
    for (int client = 0; client < client_count(); ++client) names.push_back(client_name(client));
    names_ = json_text(names);
  }
  Tensors index;
  add_list<char>(index, "description", text_of(description_));
  add_list<char>(index, "names", names_);
  add_list<RecordId>(index, "records", current_);
  add_list<RecordId>(index, "best_records", best_);
  add_list<RecordId>(index, "earlier_records",
                     checkpoints_.empty() ? std::vector<RecordId>() : checkpoints_.back());
  add_list<uint64_t>(index, "checksums", checksums_);
  hold(checkpoints_.emplace_back(std::move(records)));
  for (; checkpoints_.size() > kHeldIndexes; checkpoints_.pop_front()) {
    for (const RecordId record : checkpoints_.front()) release(record);
  }
  return index;
}

void ClientStore::sync() const {
  if (fdatasync(file_.get()) != 0) throw system_failure("write " + path_.string());
}

}  // namespace covey
