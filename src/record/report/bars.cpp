// The sections that are stacked bars: the data over the clients, and the time over its uses.
#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "record/report/chart.h"
#include "record/report/sections.h"

namespace covey::report {
namespace {

constexpr double kBarsLeft = 56;
constexpr double kBarsWidth = 980;
constexpr double kBarsBottom = 210;
constexpr double kBarsHeight = 200;

Html client_bar(const Holding& holding, const Holdings& all, double left, double width, double scale) {
  Html parts;
  double top = kBarsBottom;
  const std::vector<int64_t> counts =
      holding.by_class.empty() ? std::vector{holding.examples} : holding.by_class;
  for (size_t index = 0; index < counts.size(); ++index) {
    if (counts[index] <= 0) continue;
    const double height = scale * static_cast<double>(counts[index]);
    top -= height;
    parts +=
        html("<rect x={:.1f} y={:.1f} width={:.1f} height={:.1f} fill='{}'><title>{}: {}{}</title></rect>",
             left + width * 0.08, top, width * 0.84, height, colour(index), holding.client,
             format_count(holding.examples, "example"),
             holding.by_class.empty() ? "" : fmt::format(", {} of {}", counts[index], all.classes[index]));
  }
  if (width < 36) return parts;
  return parts += html("<text x={:.1f} y={} text-anchor=middle>{}</text>\n", left + width / 2,
                       kBarsBottom + 16, shortened(holding.client, static_cast<size_t>(width / 8)));
}

struct Use {
  const char* name;
  size_t colour;
  double seconds;
};

std::vector<Use> uses_of_time(const History& run) {
  std::vector<Use> uses{{"training", 0, run.task_seconds.value_or(run.round_seconds)}};
  if (run.task_seconds)
    uses.push_back({"queueing, transfers and combining", 4, run.round_seconds - *run.task_seconds});
  if (run.evaluation_seconds) uses.push_back({"evaluation", 1, *run.evaluation_seconds});
  if (run.seconds) {
    uses.push_back({"the rest", 9,
                    std::max(0.0, *run.seconds - run.round_seconds - run.evaluation_seconds.value_or(0))});
  }
  return uses;
}

}  // namespace

Html holdings_section(const History& run) {
  if (!run.holdings || run.holdings->sample.empty()) return {};
  Holdings all = *run.holdings;
  std::ranges::stable_sort(all.sample, std::greater(), &Holding::examples);
  const double largest = std::max(1.0, static_cast<double>(all.sample.front().examples));
  Html shapes;
  for (const double tick : ticks_between(0, largest)) {
    if (tick != std::round(tick)) continue;
    const double y = kBarsBottom - kBarsHeight * tick / largest;
    shapes += html("<path class=grid d='M{} {:.1f}h{}'/><text x={} y={:.1f} text-anchor=end>{:.6g}</text>",
                   kBarsLeft, y, kBarsWidth, kBarsLeft - 6, y + 4, tick);
  }
  const double width = std::min(120.0, kBarsWidth / static_cast<double>(all.sample.size()));
  for (size_t index = 0; index < all.sample.size(); ++index) {
    shapes += client_bar(all.sample[index], all, kBarsLeft + width * static_cast<double>(index), width,
                         kBarsHeight / largest);
  }
  Html legend;
  for (size_t index = 0; index < all.sample.front().by_class.size(); ++index) {
    legend += swatch(colour(index), shortened(all.classes[index], 40));
  }
  return html(
      "<h2>Data over clients</h2>\n<p>{} with {}: {}.{}</p>\n"
      "<figure class=wide><figcaption>{}</figcaption><svg viewBox='0 0 1044 232' role=img "
      "aria-label='examples by client'>{}</svg></figure>\n",
      format_count(all.clients, "client"), format_count(all.examples, "example"),
      all.least == all.most
          ? fmt::format("{} each", all.most)
          : fmt::format("from {} to {} each, with a median of {}", all.least, all.most, all.median),
      all.clients > std::ssize(all.sample) ? fmt::format(" An even sample of {} is shown.", all.sample.size())
                                           : "",
      legend, shapes);
}

Html time_section(std::span<const History> runs) {
  Html section;
  for (const History& run : runs) {
    const std::vector<Use> uses = uses_of_time(run);
    double total = 0;
    for (const Use& use : uses) total += use.seconds;
    if (uses.size() < 2 || !(total > 0)) continue;
    Html bar;
    Html legend;
    for (const Use& use : uses) {
      const double percent = 100 * use.seconds / total;
      bar += html("<i style='width:{:.2f}%;background:{}'></i>", percent, colour(use.colour));
      legend +=
          swatch(colour(use.colour), fmt::format("{} {} ({:.0f}%)", use.name,
                                                 use.seconds < 1 ? fmt::format("{:.0f} ms", use.seconds * 1e3)
                                                                 : format_duration(use.seconds),
                                                 percent));
    }
    section += html("<p class=uses><b>{}</b> {}</p><div class=bar>{}</div>\n",
                    runs.size() > 1 ? run.label : "", legend, bar);
  }
  return section.markup.empty() ? section : html("<h2>Where the time went</h2>\n{}", section);
}

}  // namespace covey::report
