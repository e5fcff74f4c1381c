// Parses the command line, runs one command and reports its failure.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/commands.h"
#include "cli/doctor_proof.h"
#include "cli/process_setup.h"
#include "cli/sites/command_line.h"
#include "engine/cuda/kernel_image.h"
#include "workers/keeper.h"

namespace covey {
namespace {

using Words = std::vector<std::string>;

struct CommandLine {
  JobOptions job;
  RunOptions run;
  ExecOptions exec;
  DoctorOptions doctor;
  SiteCommandLine sites;
  bool proves_kernels = false;
  int exit_status = 0;
  Path weights;
  Path folder;
  std::string template_name = template_names().front();
  bool json = false;
  bool quiet = false;
};

Error not_built(const std::string& what) {
  return bad_input(what + " is not built yet in this version of Covey", "`covey --help` lists what is");
}

void add_job_options(CLI::App& command, JobOptions& job) {
  command.add_option("JOB", job.file, "The job file")->required()->type_name("");
  add_set_option(command, job.overrides, "job");
  command.add_option("-n,--clients", job.clients, "How many clients there are")
      ->type_name("N")
      ->check(at_least_one());
}

void add_device_options(CLI::App& command, JobOptions& job) {
  command.add_option("--device", job.device, "auto takes the GPU if the machine has one")
      ->type_name("")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  command.add_option("--gpus", job.gpus, "The GPUs to use: indices, UUIDs or groups (also -gpu)")
      ->type_name("LIST");
}

void add_run(CLI::App& app, CommandLine& line) {
  CLI::App& run = *app.add_subcommand("run", "Run the whole federation on this machine");
  add_job_options(run, line.job);
  add_device_options(run, line.job);
  run.add_option("-w,--out", line.run.out, "The run folder (default: runs/NAME-TIMESTAMP)")->type_name("DIR");
  run.add_flag("--resume", line.run.resume, "Go on from the folder's last checkpoint");
  run.add_option("-t,--parallel", line.run.parallel, "Most clients, or threads of the CPU engine, at once")
      ->type_name("N")
      ->check(at_least_one());
  run.add_flag("--quiet", line.quiet, "Show only warnings, errors and the result");
  run.add_option("--sweep", line.run.sweeps, "Train a run for each value, all together; repeatable")
      ->type_name("KEY.PATH=A,B")
      ->allow_extra_args(false)
      ->take_all();
  run.add_flag("--explain", line.run.explain, "Count what a round would ask of a GPU, and train nothing");
  run.add_flag("--loopback", line.run.loopback, "Train one client once, and say whether it used the GPU")
      ->excludes("--resume", "--sweep", "--explain");
  run.callback([&] {
    log::set_quiet(line.quiet);
    run_command(line.job, line.run);
  });
}

void add_other_commands(CLI::App& app, CommandLine& line) {
  CLI::App& init = *app.add_subcommand("init", "Write a small job that runs as it stands");
  init.add_option("DIR", line.folder, "The folder to write job.yaml in")->required()->type_name("");
  init.add_option("--template", line.template_name, join(template_names(), " (default) or "))
      ->type_name("NAME");
  init.callback([&] { init_command(line.folder, line.template_name); });

  CLI::App& data = *app.add_subcommand("data", "Show what was read from a job's data");
  add_job_options(data, line.job);
  data.add_flag("--json", line.json, "Print JSON, with every client's size");
  data.callback([&] { data_command(line.job, line.json); });

  CLI::App& eval = *app.add_subcommand("eval", "Score saved weights on a job's test data");
  add_job_options(eval, line.job);
  add_device_options(eval, line.job);
  eval.add_option("--weights", line.weights, "A .safetensors or .npz file")->required()->type_name("FILE");
  eval.add_flag("--json", line.json, "Print JSON");
  eval.callback([&] { eval_command(line.job, line.weights, line.json); });
}

void add_gpu_commands(CLI::App& app, CommandLine& line) {
  CLI::App& gpus = *app.add_subcommand("gpus", "List the GPUs, who holds them and who waits");
  gpus.add_flag("--json", line.json, "Print JSON");
  gpus.callback([&] { gpus_command(line.json); });

  CLI::App& exec = *app.add_subcommand("exec", "Run any command on a leased GPU, in a repaired environment");
  exec.add_option("--gpus", line.exec.gpus, "Take one of these GPUs, or one group, such as [0,1]")
      ->type_name("LIST");
  exec.add_option("--gpu-memory", line.exec.gpu_memory,
                  "Share a GPU that has this much free (default: have it alone)")
      ->type_name("SIZE");
  exec.footer("The command follows --, as in: covey exec --gpu-memory 8GiB -- python train.py");
  exec.callback([&] {
    if (line.exec.command.empty()) {
      throw bad_input("`covey exec` needs a command",
                      "put it after --, as in: covey exec -- python train.py");
    }
    exec_command(line.exec);
  });
}

void add_doctor(CLI::App& app, CommandLine& line) {
  CLI::App& command = *app.add_subcommand("doctor", "Say why the GPU is not used, and repair it");
  DoctorOptions& options = line.doctor;
  command.add_option("--python", options.python, "The Python to look at (default: python3 on PATH)")
      ->type_name("EXE");
  command.add_option("--root", options.root, "Read this tree as /, and run nothing from it")
      ->type_name("DIR");
  command.add_option("--env", options.variables, "Set a variable; repeatable")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false)
      ->take_all();
  command.add_flag("--json", options.json, "Print JSON");
  command.add_flag("--fix", options.fix, "Make the repair last, inside that Python alone");
  command.add_flag("--undo", options.undo, "Take back what --fix did")->excludes("--fix");
  command.add_flag("--quick", options.quick, "Only read files: leave out the live proof");
  command.add_option("--time-limit", options.seconds, "For each part of the live proof (default: 180)")
      ->type_name("SECONDS")
      ->check(at_least_one());
  command.add_flag(kProveKernelsFlag, line.proves_kernels)->group("");
  command.callback([&] {
    if (line.proves_kernels) return prove_kernels_here();
    line.exit_status = doctor_command(line.doctor);
  });
}

void require_known_command(CLI::App& app, const std::string& word) {
  Words built;
  for (const CLI::App* command : app.get_subcommands({})) built.push_back(command->get_name());
  if (word.starts_with('-') || std::ranges::count(built, word) > 0) return;
  const Words planned{"report"};
  if (std::ranges::count(planned, word) > 0) throw not_built("`covey " + word + "`");
  const std::optional<std::string> guess = nearest(word, built);
  throw bad_input("unknown command " + in_quotes(word),
                  guess ? "did you mean '" + *guess + "'?" : "the commands are " + join(built));
}

int dispatch(Words arguments) {
  CommandLine line;
  CLI::App app("Covey: federated learning that puts the GPU to work.", "covey");
  app.set_version_flag("--version",
                       fmt::format("covey {}\n{}", COVEY_VERSION, cuda::kernel_image_description()));
  app.require_subcommand(1);
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.get_formatter()->column_width(32);
  app.footer("To start: covey init demo && covey run demo/job.yaml");
  add_run(app, line);
  add_other_commands(app, line);
  add_site_commands(app, line.sites);
  add_gpu_commands(app, line);
  add_doctor(app, line);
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
        : first == "ca" || first == "status"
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
  try {
    if (argc == 1 && std::string_view(argv[0]) == covey::workers::kKeeperName) {
      return covey::workers::run_keeper();
    }
    return covey::dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    return covey::report(covey::as_error(error));
  }
}
