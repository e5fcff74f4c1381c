#include "engine/cuda/tuning.h"

#include "base/error.h"
#include "base/json.h"

namespace covey::cuda {
namespace {

constexpr int kTuningFormat = 1;

}  // namespace

std::string TuningFile::text() const {
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const auto& [product, by_clients] : choices) {
    for (const auto& [clients, choice] : by_clients) {
      list.push_back({{"product", product},
                      {"clients", clients},
                      {"kernel", choice.kernel},
                      {"parts", choice.parts},
                      {"adds_apart", choice.adds_apart}});
    }
  }
  return json_text(
             nlohmann::ordered_json{
                 {"format", kTuningFormat}, {"card", card}, {"build", build}, {"choices", list}},
             1) +
         "\n";
}

TuningFile TuningFile::parse(std::string_view text, const std::string& origin) {
  try {
    const auto json = nlohmann::ordered_json::parse(text);
    if (json.at("format") != kTuningFormat) {
      throw bad_input(origin + " is from a later version of Covey",
                      "use that version, or set COVEY_TUNING=none");
    }
    TuningFile file{json.at("card"), json.at("build")};
    for (const auto& entry : json.at("choices")) {
      file.choices[entry.at("product")][entry.at("clients")] = {entry.at("kernel"), entry.at("parts"),
                                                                entry.at("adds_apart")};
    }
    return file;
  } catch (const nlohmann::json::exception& error) {
    throw bad_input(fmt::format("{} is not a tuning that Covey wrote: {}", origin, error.what()),
                    "delete it and run `covey tune` again, or set COVEY_TUNING=none");
  }
}

}  // namespace covey::cuda
