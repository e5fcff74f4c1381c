#include "cli/work_report.h"

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {
namespace {

// A line's floor is its own, so the whole's is their sum.
struct Total {
  Work work;
  double floor_seconds = 0;
};

double floor_of(const Work& work, const std::optional<PeakRates>& rates) {
  return rates ? rates->floor_seconds(work) : 0;
}

Total total_of(const WorkTable& table, const std::optional<PeakRates>& rates) {
  Total total;
  for (const WorkLine& line : table.lines) {
    total.work += line.work;
    total.floor_seconds += floor_of(line.work, rates);
  }
  return total;
}

void print_table(const std::string& title, const WorkTable& table, const std::optional<PeakRates>& rates) {
  size_t widths[3] = {5, 6, 5};
  for (const WorkLine& line : table.lines) {
    for (size_t column = 0; const std::string* text : {&line.layer, &line.kernel, &line.sizes}) {
      widths[column] = std::max(widths[column], text->size());
      ++column;
    }
  }
  const auto words = [&](std::string_view stage, std::string_view layer, std::string_view kernel,
                         std::string_view sizes) {
    return fmt::format("{:<7}  {:<{}}  {:<{}}  {:<{}}", stage, layer, widths[0], kernel, widths[1], sizes,
                       widths[2]);
  };
  const Total total = total_of(table, rates);
  const auto numbers = [&](const Work& work, double floor_seconds) {
    std::string text =
        fmt::format(" {:>8} {:>10.4f} {:>10.3f}", work.launches, work.operations / 1e9, work.bytes / 1e6);
    if (!rates) return text;
    const auto share = [](double part, double whole) { return whole > 0 ? 100 * part / whole : 0; };
    return text + fmt::format(" {:>10.3f} {:>6.1f}% {:>10.3f} {:>8.0f}%", work.seconds * 1e3,
                              share(work.seconds, total.work.seconds), floor_seconds * 1e3,
                              share(floor_seconds, work.seconds));
  };
  fmt::print("\n{}\n{} {:>8} {:>10} {:>10}{}\n", title, words("stage", "layer", "kernel", "sizes"),
             "launches", "GFLOP", "MB",
             rates ? fmt::format(" {:>10} {:>7} {:>10} {:>9}", "ms", "of all", "floor ms", "floor/ms") : "");
  for (const WorkLine& line : table.lines) {
    fmt::print("{}{}\n", words(name_of(line.stage), line.layer, line.kernel, line.sizes),
               numbers(line.work, floor_of(line.work, rates)));
  }
  fmt::print("{}{}\n", words("total", "", "", ""), numbers(total.work, total.floor_seconds));
}

nlohmann::ordered_json json_of(const WorkTable& table, const std::optional<PeakRates>& rates) {
  const auto with_numbers = [&](nlohmann::ordered_json json, const Work& work, double floor_seconds) {
    json.update({{"launches", work.launches}, {"operations", work.operations}, {"bytes", work.bytes}});
    if (rates) json.update({{"seconds", work.seconds}, {"floor_seconds", floor_seconds}});
    return json;
  };
  const Total total = total_of(table, rates);
  nlohmann::ordered_json json = with_numbers({{"examples", table.examples}}, total.work, total.floor_seconds);
  for (const WorkLine& line : table.lines) {
    json["lines"].push_back(with_numbers({{"stage", name_of(line.stage)},
                                          {"layer", line.layer},
                                          {"kernel", line.kernel},
                                          {"sizes", line.sizes}},
                                         line.work, floor_of(line.work, rates)));
  }
  return json;
}

std::string text_of(const cuda::KernelChoice& choice) {
  if (choice.parts == 1) return choice.kernel;
  return fmt::format("{}, {} parts{}", choice.kernel, choice.parts, choice.adds_apart ? " added apart" : "");
}

void print_products(const std::vector<cuda::TunedProduct>& products) {
  size_t widest = 5;
  for (const cuda::TunedProduct& product : products) widest = std::max(widest, product.layer.size());
  fmt::print("{:<{}}  {:>7} {:>6} {:>11} {:>9}  {}\n", "layer", widest, "clients", "tried", "untuned us",
             "tuned us", "kernel");
  for (const cuda::TunedProduct& product : products) {
    fmt::print("{:<{}}  {:>7} {:>6} {:>11.1f} {:>9.1f}  {}{}\n", product.layer, widest, product.clients,
               product.candidates, product.usual_seconds * 1e6, product.seconds * 1e6,
               text_of(product.fastest),
               product.fastest == product.usual ? "" : " (was " + text_of(product.usual) + ")");
  }
}

void print_title(const CheckReport& report) {
  for (const std::string& label : report.labels) fmt::print("{}\n", label);
  fmt::print("{}\n", report.title);
}

}  // namespace

void print_work_report(const WorkReport& report) {
  for (const std::string& label : report.labels) fmt::print("{}\n", label);
  fmt::print("{}, {}\n", report.title, report.precision);
  const std::string waves = format_count(report.wave_size, "client");
  if (report.rates) {
    fmt::print(
        "Measured on {}, in waves of up to {}.\nFloors are at its peaks, also measured: {:.0f} GFLOP/s and "
        "{:.0f} GB/s.\n",
        report.device, waves, report.rates->operations / 1e9, report.rates->bytes / 1e9);
  } else {
    fmt::print("Counted, not measured, for {}.\nIt would take {}, for waves of up to {}.\n", report.device,
               format_bytes(static_cast<double>(report.memory_bytes)), waves);
  }
  print_table("Round 1, with " + format_count(report.round.examples, "example"), report.round, report.rates);
  if (report.evaluation.examples == 0) return;
  print_table("An evaluation of " + format_count(report.evaluation.examples, "example"), report.evaluation,
              report.rates);
}

void print_work_json(const WorkReport& report) {
  nlohmann::ordered_json json{{"device", report.device}, {"precision", report.precision}};
  if (!report.labels.empty()) json["runs"] = report.labels;
  if (report.rates)
    json.update(
        {{"operations_per_second", report.rates->operations}, {"bytes_per_second", report.rates->bytes}});
  json["round"] = json_of(report.round, report.rates);
  if (report.evaluation.examples > 0) json["evaluation"] = json_of(report.evaluation, report.rates);
  fmt::print("{}\n", json_text(json));
}

void print_check(const CheckReport& report) {
  print_title(report);
  fmt::print("{}\n", report.outcome);
}

void print_tuning(const TuningReport& report) {
  print_title(report.check);
  print_products(report.products);
  fmt::print("{}\nkept in {}\n", report.check.outcome, printable(report.file.string()));
}

}  // namespace covey
