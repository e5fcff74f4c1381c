#include "app/predict.h"
#include "app/trained_model.h"
#include "base/text.h"
#include "cli/commands.h"

namespace covey {

void predict_command(const PredictOptions& options) {
  if (!options.out) return fmt::print("{}", predictions_csv(predict(options)));
  const Path& out = *options.out;
  const std::string ending = lower_case(out.extension().string());
  if (ending != ".csv" && ending != ".npz")
    throw bad_input(fmt::format("--out: cannot tell what to write in {}", out.string()),
                    "end its name in .csv or .npz");
  if (std::error_code absent; std::filesystem::equivalent(out, options.data, absent))
    throw bad_input(fmt::format("--out: {} is the data itself", out.string()), "choose another name");
  refuse_run_file(options.model.run, out);
  const std::string bytes = (ending == ".csv" ? predictions_csv : predictions_npz)(predict(options));
  if (out.has_parent_path()) make_folder(out.parent_path());
  write_atomically(out, bytes);
  fmt::print("{}\n", printable(out.string()));
}

void export_command(const ModelChoice& choice, const Path& out) {
  export_model(choice, out);
  fmt::print("{}\n", printable(out.string()));
}

}  // namespace covey
