// An open file descriptor, and whole reads and writes through one.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace covey {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// "cannot ACTION: " and what errno says.
Error system_failure(std::string_view action);

// Owns the result of a system call, or throws if that failed.
Descriptor opened(int result, std::string_view action);

// A file with no name, in memory, which goes when the last process that holds it does.
Descriptor memory_file(const char* label);

// A file with no name, on the disk that holds `folder`.
Descriptor unnamed_file(const std::string& folder, std::string_view action);

Descriptor duplicate(int descriptor);

void write_at(int descriptor, int64_t offset, std::span<const std::byte> bytes, std::string_view action);

// False if the file ends first, or cannot be read.
bool read_at(int descriptor, int64_t offset, std::span<std::byte> target);

}  // namespace covey
