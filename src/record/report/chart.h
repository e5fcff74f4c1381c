// Curves over rounds, as SVG.
#pragma once

#include "record/report/history.h"
#include "record/report/html.h"

namespace covey::report {

struct Curve {
  std::string label;
  std::string colour;
  const std::vector<Bucket>* buckets = nullptr;  // not empty
  bool is_reference = false;                     // drawn as a level line, at its last mean
};

// Round numbers from `low` to `high`, about five of them.
std::vector<double> ticks_between(double low, double high);

// A curve is its buckets' means. Where curves are few, a band shows each bucket's least and greatest value.
Html line_chart(const std::string& title, const std::vector<Curve>& curves, bool has_legend,
                size_t most_bands = 4);

// The same with its legend, as a file of its own.
std::string chart_file(const std::string& title, const std::vector<Curve>& curves, size_t most_bands);

}  // namespace covey::report
