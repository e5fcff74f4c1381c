// How well a model does.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace covey {

// Of one client.
constexpr int64_t kMostExamples = int64_t{1} << 40;

// Far enough from infinity that sums over clients stay finite.
constexpr double kLargestTally = 1e290;

// A number, or a list of them, summed over the examples of the clients that reported it.
struct Tally {
  std::vector<double> sums;
  double examples = 0;
  bool is_list = false;
};

// Why a program's metric has no part in a mean.
enum class Omission { NotFinite, NotANumber, TooLarge };
const char* describe(Omission omission);

// Sums rather than means, so that metrics combine exactly.
struct Metrics {
  double loss_sum = 0;
  int64_t correct = 0;
  int64_t count = 0;   // of examples
  int64_t judged = 0;  // of predictions that are either right or wrong

  // A trainer program's own metrics, which take the place of the loss and the predictions above.
  bool is_from_program = false;
  std::map<std::string, Tally> reported = {};
  std::map<std::string, Omission> left_out = {};  // of any one client's

  // What the loss's divisor has beyond `count`, where labels are weighted, ignored, or many to an example.
  double weight_surplus = 0;

  double loss_weight() const { return static_cast<double>(count) + weight_surplus; }

  // The mean of a reported number.
  std::optional<double> named(const std::string& name) const;

  bool has_loss() const { return is_from_program ? named("loss").has_value() : loss_weight() > 0; }
  double loss() const { return is_from_program ? named("loss").value_or(0) : loss_sum / loss_weight(); }
  bool has_accuracy() const { return judged > 0; }
  double accuracy() const { return static_cast<double>(correct) / static_cast<double>(judged); }

  bool is_empty() const { return count == 0 && reported.empty() && left_out.empty(); }
  bool has_only_nan_losses() const {
    return !reported.contains("loss") && left_out.contains("loss") &&
           left_out.at("loss") == Omission::NotFinite;
  }

  // The metrics of clients that count no examples weigh 1 each, and are kept only while no client counts any.
  Metrics& operator+=(const Metrics& other);
};

// For an evaluation that every client answered with nothing.
void warn_of_no_score(int round);

// Of the clients' accuracies or, where there are none, their losses. Each client counts once.
struct Spread {
  int clients = 0;
  double mean = 0;
  double deviation = 0;
  double min = 0;
  double tenth_percentile = 0;
  double median = 0;
  double max = 0;
};

Spread spread_across(std::vector<double> values);

// Where a native job has a site with a program, the program's usual metrics join the engine's.
Metrics in_terms_of_job(const Metrics& metrics, bool is_of_programs);

}  // namespace covey
