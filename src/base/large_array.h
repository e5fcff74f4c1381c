// Arrays that may outgrow memory. They then lie in mapped files, and the code that uses them is the same.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/files.h"

namespace covey {

// While one exists, each array that takes over `most_in_memory` bytes gets a file in the folder.
class DiskBacking {
 public:
  // `before_first` is called before the first file is made, and must make the folder if it is missing.
  DiskBacking(Path folder, int64_t most_in_memory, std::function<void()> before_first = {});
  DiskBacking(const DiskBacking&) = delete;
  DiskBacking& operator=(const DiskBacking&) = delete;
  ~DiskBacking();

  // Null if so many bytes stay in memory.
  static const Path* folder_for(double bytes);

 private:
  Path folder_;
  int64_t most_in_memory_;
  mutable std::function<void()> before_first_;
  const DiskBacking* outer_;
};

// As `require_memory`, for a LargeArray.
void require_room(double bytes, std::string_view what, const std::string& hint);

// The room of a LargeArray.
class Storage {
 public:
  Storage() = default;
  explicit Storage(size_t bytes);
  Storage(Storage&& other) noexcept { swap(other); }
  Storage& operator=(Storage&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Storage();

  // Writes do not reach the file.
  static Storage mapping_of(const Path& file);

  std::byte* start() const { return start_; }
  size_t size() const { return size_; }
  const Path& file() const { return file_; }  // empty in memory
  bool is_temporary() const { return is_temporary_; }

  // Leaves its first bytes as that file, safely on the disk. They must not change afterwards.
  void keep_as(const Path& file, size_t bytes);

  // Starts to read these from the disk, and does not wait.
  void read_ahead(size_t first, size_t bytes) const;

 private:
  void swap(Storage& other) noexcept;
  void map(int descriptor, int flags);

  std::byte* start_ = nullptr;
  size_t size_ = 0;
  Path file_;
  bool is_temporary_ = false;
};

// As much of std::vector as data needs, for numbers.
template <class T>
class LargeArray {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  LargeArray() = default;
  explicit LargeArray(size_t count) { resize(count); }
  explicit LargeArray(Storage whole) : storage_(std::move(whole)), size_(capacity()) {}
  LargeArray(const std::vector<T>& items) { assign(items.begin(), items.end()); }  // NOLINT(*-explicit-*)
  LargeArray(const LargeArray& other) { assign(other.begin(), other.end()); }
  LargeArray(LargeArray&& other) noexcept
      : storage_(std::move(other.storage_)), size_(std::exchange(other.size_, 0)) {}
  LargeArray& operator=(LargeArray other) noexcept {
    storage_ = std::move(other.storage_);
    size_ = other.size_;
    return *this;
  }
  ~LargeArray() = default;

  T* data() { return reinterpret_cast<T*>(storage_.start()); }
  const T* data() const { return reinterpret_cast<const T*>(storage_.start()); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](size_t place) { return data()[place]; }
  const T& operator[](size_t place) const { return data()[place]; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  size_t capacity() const { return storage_.size() / sizeof(T); }
  bool operator==(const LargeArray& other) const { return std::ranges::equal(*this, other); }

  // No page of the new room is touched.
  void reserve(size_t count) {
    if (count <= capacity()) return;
    Storage larger(count * sizeof(T));
    std::copy(begin(), end(), reinterpret_cast<T*>(larger.start()));
    storage_ = std::move(larger);
  }

  // New items are 0.
  void resize(size_t count) {
    if (count > capacity()) reserve(std::max(count, size_ + size_ / 2));
    if (count > size_) std::fill(end(), begin() + count, T{});
    size_ = count;
  }

  void clear() { size_ = 0; }

  void push_back(T item) {
    resize(size_ + 1);
    data()[size_ - 1] = item;
  }

  template <class Iterator>
  void assign(Iterator first, Iterator last) {
    clear();
    reserve(last - first);
    size_ = std::copy(first, last, begin()) - begin();
  }

  const Path& file() const { return storage_.file(); }
  bool is_kept() const { return !file().empty() && !storage_.is_temporary(); }
  void keep_as(const Path& path) { storage_.keep_as(path, size_ * sizeof(T)); }
  void read_ahead(size_t first, size_t count) const {
    storage_.read_ahead(first * sizeof(T), count * sizeof(T));
  }

 private:
  Storage storage_;
  size_t size_ = 0;
};

using LargeBytes = LargeArray<std::byte>;

// That of `checksum`. For a kept file it is worked out once, and noted beside it.
uint64_t checksum_of_kept(std::span<const std::byte> bytes, const Path& file, uint64_t seed);

}  // namespace covey
