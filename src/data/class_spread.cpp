#include "data/class_spread.h"

#include <algorithm>

namespace covey {

Quantiles<int> size_quantiles(const Clients& clients) {
  std::vector<int> sizes(clients.count());
  for (int client = 0; client < clients.count(); ++client) sizes[client] = clients.size(client);
  return quantiles_of(std::move(sizes));
}

ClassSpread class_spread(const Dataset& dataset) {
  const Clients& clients = dataset.clients;
  ClassSpread spread;
  spread.totals.resize(dataset.classes);
  std::vector<int> held;
  std::vector<double> shares;
  for (int client = 0; client < clients.count(); ++client) {
    std::map<int32_t, int>& counts = spread.by_client.emplace_back();
    int largest = 0;
    for (const int32_t example : clients.examples(client)) {
      const int32_t label = dataset.train.labels[example];
      largest = std::max(largest, ++counts[label]);
      ++spread.totals[label];
    }
    held.push_back(static_cast<int>(counts.size()));
    shares.push_back(static_cast<double>(largest) / clients.size(client));
  }
  spread.classes_held = quantiles_of(std::move(held));
  spread.largest_share = quantiles_of(std::move(shares));
  return spread;
}

}  // namespace covey
