#include "record/event_file.h"

#include <bit>
#include <boost/crc.hpp>
#include <chrono>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/log.h"
#include "record/log_lines.h"

namespace covey {
namespace {

constexpr std::string_view kEventsPrefix = "events.out.tfevents.";
constexpr size_t kBytesAtOnce = 64 << 10;

// Field numbers, from TensorBoard's event.proto and summary.proto.
constexpr int kEventTime = 1;
constexpr int kEventStep = 2;
constexpr int kEventVersion = 3;
constexpr int kEventSummary = 5;
constexpr int kEventSessionLog = 7;
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueNumber = 2;
constexpr int kSessionStatus = 1;
constexpr int kSessionStart = 1;

// CRC-32C, rotated and offset as a TFRecord has it.
uint32_t masked_crc(std::string_view bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + 0xa282ead8U;
}

template <class Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

double seconds_since_epoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string event_record(int step, const std::function<void(protozero::pbf_writer&)>& fill) {
  std::string event;
  protozero::pbf_writer writer(event);
  writer.add_double(kEventTime, seconds_since_epoch());
  writer.add_int64(kEventStep, step);
  fill(writer);
  const std::string length = little_endian(uint64_t{event.size()});
  return length + little_endian(masked_crc(length)) + event + little_endian(masked_crc(event));
}

// A session's start tells TensorBoard to forget what an earlier file says from this round on.
std::string opening_records(int round) {
  return event_record(
             0, [](protozero::pbf_writer& event) { event.add_string(kEventVersion, "brain.Event:2"); }) +
         event_record(round, [](protozero::pbf_writer& event) {
           protozero::pbf_writer(event, kEventSessionLog).add_enum(kSessionStatus, kSessionStart);
         });
}

std::string round_record(int round, const nlohmann::json& line) {
  const auto points = curve_points(line);
  return event_record(round, [&](protozero::pbf_writer& event) {
    protozero::pbf_writer summary(event, kEventSummary);
    for (const auto& [name, number] : points) {
      protozero::pbf_writer value(summary, kSummaryValue);
      value.add_string(kValueTag, name);
      value.add_float(kValueNumber, static_cast<float>(number));
    }
  });
}

bool has_events(const Path& folder) {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with(kEventsPrefix)) return true;
  }
  return false;
}

}  // namespace

EventFile::EventFile(const RunFolder& folder, int64_t log_bytes)
    : folder_(folder), copied_bytes_(has_events(folder.path()) ? log_bytes : 0) {}

void EventFile::catch_up(int64_t log_bytes) {
  if (has_failed_) return;
  try {
    std::string records;
    for_each_round(folder_.metrics(), copied_bytes_, log_bytes, [&](int round, const nlohmann::json& line) {
      if (!file_) {
        file_.emplace(folder_.path() / fmt::format("{}{:.6f}.covey", kEventsPrefix, seconds_since_epoch()),
                      File::Mode::Append);
        records = opening_records(round);
      }
      records += round_record(round, line);
      if (records.size() >= kBytesAtOnce) file_->write(std::exchange(records, {}));
    });
    if (file_) file_->write(records);
    copied_bytes_ = log_bytes;
  } catch (const Error& error) {
    has_failed_ = true;
    log::warning(fmt::format("{}; TensorBoard will lack the later rounds", error.what()));
  }
}

}  // namespace covey
