#include "data/dataset.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/checksum.h"
#include "base/machine.h"
#include "base/text.h"
#include "data/spellings.h"

namespace covey {
namespace {

template <class T>
uint64_t checksum_once(const LargeArray<T>& items, uint64_t seed) {
  return items.is_kept() ? checksum_of_kept(std::as_bytes(std::span(items)), items.file(), seed)
                         : checksum_of(items, seed);
}

}  // namespace

Clients::Clients(std::span<const int32_t> owners, int count, std::vector<std::string> names)
    : starts_(large_vector<int32_t>(count + 1)),
      examples_(large_vector<int32_t>(owners.size())),
      names_(std::move(names)) {
  for (const int32_t owner : owners) largest_size_ = std::max(largest_size_, ++starts_[owner + 1]);
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  std::vector<int32_t> next = starts_;
  for (int example = 0; example < std::ssize(owners); ++example) examples_[next[owners[example]]++] = example;
}

Clients::Clients(const std::vector<std::vector<int32_t>>& examples, std::vector<std::string> names)
    : names_(std::move(names)) {
  for (const std::vector<int32_t>& own : examples) {
    examples_.insert(examples_.end(), own.begin(), own.end());
    starts_.push_back(static_cast<int32_t>(examples_.size()));
    largest_size_ = std::max(largest_size_, static_cast<int>(own.size()));
  }
}

Clients Clients::chosen(std::span<const int> clients, std::vector<std::string> names) const {
  Clients result;
  result.names_ = std::move(names);
  for (const int client : clients) {
    std::ranges::copy(examples(client), std::back_inserter(result.examples_));
    result.starts_.push_back(static_cast<int32_t>(result.examples_.size()));
    result.largest_size_ = std::max(result.largest_size_, size(client));
  }
  return result;
}

uint64_t Clients::fingerprint(uint64_t seed) const {
  seed = checksum_of(examples_, checksum_of(starts_, seed));
  for (const std::string& name : names_) seed = checksum_of(name, seed);
  return seed;
}

std::string array_key(const std::string& name) {
  std::string key = lower_case(name);
  std::erase_if(key,
                [](char letter) { return letter == '_' || letter == '-' || letter == ' ' || letter == '.'; });
  return key;
}

int Dataset::target_row_width() const {
  int width = target_width;
  for (const NamedArray& array : arrays)
    width += array.first >= 0 ? static_cast<int>(element_count(array.shape)) : 0;
  return width;
}

LargeArray<float> Dataset::target_rows(const Examples& examples) const {
  const int64_t row_width = target_row_width();
  const DiskBacking backing(examples.values.file().parent_path(), 0);
  LargeArray<float> rows(examples.count() * row_width);
  const auto place = [&](const LargeArray<float>& values, int64_t first, int64_t width) {
    for (int64_t example = 0; example < examples.count(); ++example) {
      std::copy_n(values.begin() + example * width, width, rows.begin() + example * row_width + first);
    }
  };
  place(examples.targets, 0, target_width);
  for (const NamedArray& array : arrays) {
    if (array.first >= 0 && !rows.empty())
      place(examples.named.at(array.key), array.first, element_count(array.shape));
  }
  return rows;
}

uint64_t Dataset::fingerprint() const {
  uint64_t sum = checksum_of(std::array{classes}, checksum_of(shape));
  for (const Examples* examples : {&train, &test}) {
    sum = checksum_once(examples->values, checksum_of(examples->labels, sum));
    if (target_width != 0) sum = checksum_once(examples->targets, sum);
    if (const Scans& scans = examples->scans; !scans.values.empty())
      sum = checksum_once(scans.values,
                          checksum_once(scans.masks, checksum_of(std::array{scans.foreground}, sum)));
    for (const NamedArray& array : arrays) {
      if (array.first >= 0 && examples->count() > 0) sum = checksum_once(examples->named.at(array.key), sum);
    }
  }
  return clients.fingerprint(checksum_of(deviation, checksum_of(mean, sum)));
}

std::vector<int> matching_clients(const Clients& tested, const Clients& training) {
  if (tested.count() == 0) return {};
  std::vector<std::string> names(training.count());
  for (int client = 0; client < training.count(); ++client) names[client] = training.name(client);
  const NameIndex index(names);
  std::vector<int> found(tested.count());
  for (int client = 0; client < tested.count(); ++client)
    found[client] = index.find(tested.name(client)).value_or(kNoClient);
  return found;
}

}  // namespace covey
