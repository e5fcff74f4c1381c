#include "record/client_scores.h"

#include <fmt/format.h>

#include <algorithm>

#include "record/csv.h"

namespace covey {

std::string client_scores_csv(const Evaluation& scores) {
  std::vector<std::string> heading{"client"};
  std::vector<std::vector<std::string>> rows;
  std::map<std::string, size_t> places;
  const auto put = [&](size_t row, const std::string& name, auto value) {
    const size_t column = std::ranges::find(heading, name) - heading.begin();
    if (column == heading.size()) heading.push_back(name);
    rows[row].resize(std::max(rows[row].size(), column + 1));
    rows[row][column] = fmt::format("{}", value);
  };
  for (const auto& [prefix, score] :
       {std::pair("test_", &scores.test), {"validation_", &scores.validation}}) {
    if (!*score || !(*score)->clients) continue;
    for (const ClientScore& client : *(*score)->clients) {
      const auto [place, is_new] = places.try_emplace(client.client, rows.size());
      if (is_new) rows.push_back({csv_text(client.client)});
      put(place->second, std::string(prefix) + "examples",
          client.examples ? std::to_string(*client.examples) : "");
      for (const auto& [metric, value] : client.numbers) put(place->second, csv_text(prefix + metric), value);
    }
  }
  std::string text = rows.empty() ? "" : csv_row(heading);
  for (std::vector<std::string>& row : rows) {
    row.resize(heading.size());
    text += csv_row(row);
  }
  return text;
}

}  // namespace covey
