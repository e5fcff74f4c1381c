#include "record/report/chart.h"

#include <algorithm>
#include <cmath>

namespace covey::report {
namespace {

constexpr double kLeft = 64;
constexpr double kRight = 484;
constexpr double kTop = 10;
constexpr double kBottom = 230;
constexpr size_t kMostDots = 40;

struct Axis {
  double low = INFINITY;
  double high = -INFINITY;
  bool is_logarithmic = false;

  void include(double value) {
    // So that no difference of two values overflows.
    low = std::min(low, std::clamp(value, -1e300, 1e300));
    high = std::max(high, std::clamp(value, -1e300, 1e300));
  }

  void widen_if_flat() {
    if (high - low > 1e-9 * std::abs(high)) return;
    const double margin = high == 0 ? 1 : std::abs(high) / 10;
    low -= margin;
    high += margin;
  }

  double share(double value) const {
    value = std::clamp(value, low, high);
    return is_logarithmic ? (std::log(value) - std::log(low)) / (std::log(high) - std::log(low))
                          : (value - low) / (high - low);
  }

  std::vector<double> ticks() const {
    if (!is_logarithmic) return ticks_between(low, high);
    std::vector<double> powers;
    for (const double exponent : ticks_between(std::log10(low), std::log10(high))) {
      if (exponent == std::round(exponent)) powers.push_back(std::pow(10, exponent));
    }
    return powers;
  }
};

struct Plot {
  Axis rounds;
  Axis values;

  double x(double round) const { return kLeft + (kRight - kLeft) * rounds.share(round); }
  double y(double value) const { return kBottom - (kBottom - kTop) * values.share(value); }
  std::string point(double round, double value) const {
    return fmt::format("{:.1f},{:.1f} ", x(round), y(value));
  }
};

Html grid_of(const Plot& plot) {
  Html grid;
  for (const double value : plot.values.ticks()) {
    grid +=
        html("<path class='grid' d='M{} {:.1f}H{}'/><text x='{}' y='{:.1f}' text-anchor='end'>{:.5g}</text>",
             kLeft, plot.y(value), kRight, kLeft - 6, plot.y(value) + 4, value);
  }
  for (const double round : plot.rounds.ticks()) {
    if (round != std::round(round)) continue;
    grid += html("<text x='{:.1f}' y='{}' text-anchor='middle'>{:.0f}</text>", plot.x(round), kBottom + 16,
                 round);
  }
  return grid +=
         html("<text x='{}' y='{}' text-anchor='middle'>round</text>", (kLeft + kRight) / 2, kBottom + 32);
}

Html drawn(const Curve& curve, const Plot& plot, bool has_band) {
  if (curve.is_reference) {
    const double level = curve.buckets->back().mean;
    return html(
        "<g class='curve' color='{}'><polyline stroke-dasharray='6 4' points='{}{}'><title>{}: "
        "{:.5g}</title></polyline></g>\n",
        curve.colour, plot.point(plot.rounds.low, level), plot.point(plot.rounds.high, level), curve.label,
        level);
  }
  std::string line;
  std::string band;
  Html shapes;
  for (const Bucket& bucket : *curve.buckets) {
    line += plot.point(bucket.round, bucket.mean);
    band += plot.point(bucket.round, bucket.high);
    if (curve.buckets->size() > (has_band ? kMostDots : 1)) continue;
    shapes += html("<circle cx='{:.1f}' cy='{:.1f}' r='2.5'><title>{}, round {:.0f}: {:.5g}</title></circle>",
                   plot.x(bucket.round), plot.y(bucket.mean), curve.label, bucket.round, bucket.mean);
  }
  std::for_each(curve.buckets->rbegin(), curve.buckets->rend(),
                [&](const Bucket& bucket) { band += plot.point(bucket.round, bucket.low); });
  if (has_band) shapes += html("<polygon points='{}'/>", band);
  return html("<g class='curve' color='{}'>{}<polyline points='{}'><title>{}</title></polyline></g>\n",
              curve.colour, shapes, line, curve.label);
}

Plot plot_of(const std::vector<Curve>& curves, bool has_bands) {
  Plot plot;
  plot.rounds.include(0);
  for (const Curve& curve : curves) {
    for (const Bucket& bucket :
         std::span(*curve.buckets).last(curve.is_reference ? 1 : curve.buckets->size())) {
      plot.rounds.include(bucket.round);
      plot.values.include(has_bands ? bucket.low : bucket.mean);
      plot.values.include(has_bands ? bucket.high : bucket.mean);
    }
  }
  plot.rounds.widen_if_flat();
  plot.values.widen_if_flat();
  // One run that diverges would flatten all the others. An accuracy or a share never needs this.
  plot.values.is_logarithmic =
      plot.values.low > 0 && plot.values.high > 100 * plot.values.low && plot.values.high > 1;
  return plot;
}

}  // namespace

std::vector<double> ticks_between(double low, double high) {
  const double rough = (high - low) / 6;
  const double power = std::pow(10, std::floor(std::log10(rough)));
  const double step = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
  std::vector<double> ticks;
  for (int index = 0; index < 8; ++index) {
    const double tick = (std::ceil(low / step - 1e-9) + index) * step;
    if (tick <= high + step * 1e-9) ticks.push_back(tick == 0 ? 0 : tick);
  }
  return ticks;
}

Html line_chart(const std::string& title, const std::vector<Curve>& curves, bool has_legend,
                size_t most_bands) {
  const bool has_bands = curves.size() <= most_bands;
  const Plot plot = plot_of(curves, has_bands);
  Html shapes = grid_of(plot);
  Html legend;
  for (const Curve& curve : curves) {
    shapes += drawn(curve, plot, has_bands);
    if (has_legend) legend += swatch(curve.colour, curve.label);
  }
  return html(
      "<figure><figcaption><b>{0}</b>{1} {2}</figcaption>\n"
      "<svg viewBox='0 0 510 268' role=img aria-label='{0}'>{3}</svg></figure>\n",
      title, plot.values.is_logarithmic ? " (log scale)" : "", legend, shapes);
}

std::string chart_file(const std::string& title, const std::vector<Curve>& curves, size_t most_bands) {
  const bool has_bands = curves.size() <= most_bands;
  const Plot plot = plot_of(curves, has_bands);
  Html shapes = grid_of(plot);
  double bottom = kBottom + 40;
  for (const Curve& curve : curves) {
    shapes += drawn(curve, plot, has_bands);
    bottom += 16;
    shapes += html(
        "<path d='M{} {}h24' stroke='{}' stroke-width='2' stroke-dasharray='{}'/><text x='{}' "
        "y='{}'>{}</text>\n",
        kLeft, bottom - 4, curve.colour, curve.is_reference ? "6 4" : "none", kLeft + 30, bottom,
        shortened(curve.label, 70));
  }
  return html(
             "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 -24 510 {}' font-family='sans-serif' "
             "font-size='12'>\n"
             "<style>.grid{{stroke:#ddd}} .curve{{fill:currentColor}} polygon{{opacity:0.18}} "
             "polyline{{fill:none;stroke:currentColor;stroke-width:1.7}}</style>\n"
             "<rect y='-24' width='510' height='100%' fill='#fff'/><text x='{}' y='-6' "
             "font-weight='bold'>{}{}</text>\n{}</svg>\n",
             bottom + 34, kLeft, title, plot.values.is_logarithmic ? " (log scale)" : "", shapes)
      .markup;
}

}  // namespace covey::report
