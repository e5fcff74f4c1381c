// Parses the command line, runs one command and reports its failure.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/completion.h"
#include "cli/local_command_line.h"
#include "cli/process_setup.h"
#include "cli/sites/command_line.h"
#include "cluster/launcher.h"
#include "engine/cuda/kernel_image.h"
#include "workers/supervisor.h"

namespace covey {
namespace {

using Words = std::vector<std::string>;

void require_known_command(CLI::App& app, const std::string& word) {
  Words built;
  for (const CLI::App* command : app.get_subcommands({})) built.push_back(command->get_name());
  if (word.starts_with('-') || std::ranges::count(built, word) > 0) return;
  const std::optional<std::string> guess = nearest(word, built);
  throw bad_input("unknown command " + in_quotes(word),
                  guess ? "did you mean '" + *guess + "'?" : "the commands are " + join(built));
}

int dispatch(Words arguments) {
  LocalCommandLine line;
  SiteCommandLine sites;
  std::string shell;
  CLI::App app("Covey: federated learning that puts the GPU to work.", "covey");
  app.set_version_flag("--version", fmt::format("covey {}\n{}\nlibraries: {}", COVEY_VERSION,
                                                cuda::kernel_image_description(), COVEY_LIBRARY_VERSIONS));
  app.require_subcommand(1);
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.get_formatter()->column_width(32);
  app.footer("To start: covey init demo && covey run demo/job.yaml");
  add_run(app, line);
  add_tune(app, line);
  add_other_commands(app, line);
  add_result_commands(app, line);
  add_site_commands(app, sites);
  add_gpu_commands(app, line);
  add_doctor(app, line);
  add_completion(app, shell);
  if (!arguments.empty() && arguments.front() == kCompleteWord) {
    print_completions(app, std::span(arguments).subspan(1));
    return 0;
  }
  if (arguments.empty()) {
    (void)std::fputs(app.help().c_str(), stderr);
    return kExitBadInput;
  }
  if (arguments.front() == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  const std::string first = arguments.front();
  require_known_command(app, first);
  // The parser must not see the command's own words, some of which it would rewrite.
  if (const auto dashes = std::ranges::find(arguments, "--"); first == "exec" && dashes != arguments.end()) {
    line.exec.command.assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
  }
  // NVFlare's spelling, which the parser would read as three short flags.
  for (std::string& argument : arguments) {
    if (argument == "-gpu" || argument.starts_with("-gpu=")) argument.replace(0, 4, "--gpus");
  }
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ExtrasError&) {
    throw bad_input(
        "unexpected arguments: " + join(app.remaining(true), " "),
        first == "exec" ? "put the command after --, as in: covey exec -- python train.py"
        : app.get_subcommand(first)->get_option_no_throw("--set") == nullptr
            ? "see `covey " + first + " --help`"
            : "see `covey " + first + " --help`; a job's keys are set with --set, as in --set rounds=3");
  } catch (const CLI::ParseError& problem) {
    throw bad_input(problem.what(),
                    first.starts_with('-') ? "see `covey --help`" : "see `covey " + first + " --help`");
  }
  if (std::fflush(stdout) != 0) {
    throw failure("cannot write to standard output", "check where it is redirected to");
  }
  return line.exit_status;
}

int report(const Error& error) {
  log::error(error.what(), error.hint(), error.exit_status() < kExitBySignal);
  return error.exit_status();
}

}  // namespace
}  // namespace covey

int main(int argc, char** argv) {
  covey::set_up_process();
  int status = 0;
  try {
    if (argc == 1 && std::string_view(argv[0]) == covey::workers::kSupervisorName) {
      return covey::workers::run_supervisor();
    }
    status = covey::dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    status = covey::report(covey::as_error(error));
  }
  covey::cluster::leave_launched_ranks(status);
  return status;
}
