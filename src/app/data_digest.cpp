#include "app/data_digest.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "data/class_spread.h"
#include "record/reports.h"

namespace covey {

std::string data_digest(const Dataset& dataset, const Clients& clients) {
  // Many classes are counted in groups of neighbours.
  const int classes = dataset.target_width == 0 ? dataset.classes : 0;
  const int width = std::max(1, ceil_div(classes, kMostClassesShown));
  const auto class_name = [&](int label) {
    return label < std::ssize(dataset.class_names) ? dataset.class_names[label] : std::to_string(label);
  };
  std::vector<std::string> groups;
  for (int first = 0; first < classes; first += width) {
    const int last = std::min(first + width, classes) - 1;
    groups.push_back(class_name(first) + (last > first ? " to " + class_name(last) : ""));
  }

  auto sample = nlohmann::ordered_json::array();
  const int shown = std::min(clients.count(), kMostClientsShown);
  for (int64_t index = 0; index < shown; ++index) {
    const auto client = static_cast<int>(index * clients.count() / shown);
    std::vector<int> by_class(groups.size());
    for (const int32_t example : clients.examples(client)) {
      if (classes > 0) ++by_class.at(dataset.train.labels[example] / width);
    }
    sample.push_back(
        {{"name", clients.name(client)}, {"examples", clients.size(client)}, {"by_class", by_class}});
  }

  const Quantiles<int> spread = size_quantiles(clients);
  const nlohmann::ordered_json digest = {{"format", kDigestFormat},
                                         {"clients", clients.count()},
                                         {"examples", dataset.train.count()},
                                         {"least", spread.least},
                                         {"median", spread.median},
                                         {"most", spread.most},
                                         {"classes", groups},
                                         {"sample", sample}};
  return json_text(digest) + "\n";
}

}  // namespace covey
