// The flags of the commands that work on this machine alone.
#pragma once

#include "app/doctor_proof.h"
#include "app/exec.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/commands.h"
#include "record/report/report.h"

namespace covey {

struct LocalCommandLine {
  JobOptions job;
  RunOptions run;
  RunMode mode;
  ExecOptions exec;
  DoctorOptions doctor;
  bool proves_kernels = false;
  int exit_status = 0;
  std::vector<Path> runs;
  ReportOptions report;
  PredictOptions predict;
  Path weights;
  std::optional<Path> shares;
  Path folder;
  std::string template_name = template_names().front();
  bool json = false;
  bool of_site = false;
};

inline void add_job_options(CLI::App& command, JobOptions& job) {
  command.add_option("JOB", job.file, "The job file")->required()->type_name("");
  add_set_option(command, job.overrides, "job");
  command.add_option("-n,--clients", job.clients, "How many clients there are")
      ->type_name("N")
      ->check(at_least_one());
}

inline void add_device_options(CLI::App& command, JobOptions& job) {
  command.add_option("--device", job.device, "auto takes the GPU if the machine has one")
      ->type_name("")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  command.add_option("--gpus", job.gpus, "The GPUs to use: indices, UUIDs or groups (also -gpu)")
      ->type_name("LIST");
}

// Those that decide how many clients train at once.
inline void add_cohort_options(CLI::App& command, RunOptions& run) {
  command.add_option("-t,--parallel", run.parallel, "Most clients, or threads of the CPU engine, at once")
      ->type_name("N")
      ->check(at_least_one());
  command.add_option("--sweep", run.sweeps, "Train a run for each value, all together; repeatable")
      ->type_name("KEY.PATH=A,B")
      ->allow_extra_args(false)
      ->take_all();
}

inline void add_run(CLI::App& app, LocalCommandLine& line) {
  CLI::App& run = *app.add_subcommand("run", "Run the whole federation on this machine");
  add_job_options(run, line.job);
  add_device_options(run, line.job);
  run.add_option("-w,--out", line.run.folder.out, "The run folder (default: runs/NAME-TIMESTAMP)")
      ->type_name("DIR");
  run.add_flag("--resume", line.run.folder.resume, "Go on from the folder's last checkpoint");
  add_cohort_options(run, line.run);
  add_quiet_flag(run);
  run.add_flag("--explain", line.mode.explain, "Count what a round would ask of a GPU, and train nothing");
  run.add_flag("--profile", line.mode.profile, "Time each launch of a round, and keep nothing")
      ->excludes("--resume", "--explain");
  run.add_flag("--check", line.mode.check,
               "Compare each of the GPU's launches with the CPU's, and keep nothing")
      ->excludes("--resume", "--explain", "--profile");
  run.add_flag("--json", line.mode.json, "Print --explain or --profile as JSON");
  run.add_flag("--loopback", line.mode.loopback, "Train one client once, and say whether it used the GPU")
      ->excludes("--resume", "--sweep", "--explain", "--profile", "--check");
  run.callback([&] { run_command(line.job, line.run, line.mode); });
}

inline void add_tune(CLI::App& app, LocalCommandLine& line) {
  CLI::App& tune =
      *app.add_subcommand("tune", "Time the GPU's kernels on a job's shapes, and keep the fastest");
  add_job_options(tune, line.job);
  add_device_options(tune, line.job);
  add_cohort_options(tune, line.run);
  add_quiet_flag(tune);
  tune.callback([&] { tune_command(line.job, line.run); });
}

inline void add_other_commands(CLI::App& app, LocalCommandLine& line) {
  CLI::App& init = *app.add_subcommand("init", "Write a small job that runs as it stands");
  init.add_option("DIR", line.folder, "The folder to write job.yaml in")->required()->type_name("");
  init.add_option("--template", line.template_name, "The default is " + line.template_name)
      ->type_name("{" + join(template_names(), ",") + "}");
  init.callback([&] { init_command(line.folder, line.template_name); });

  CLI::App& schema = *app.add_subcommand("schema", "Print the JSON Schema of a job, for editors");
  schema.add_flag("--site", line.of_site, "That of a site's file");
  schema.callback([&] { schema_command(line.of_site); });

  CLI::App& data = *app.add_subcommand("data", "Show what was read from a job's data");
  add_job_options(data, line.job);
  data.add_flag("--json", line.json, "Print JSON, with every client's size");
  data.add_option("-o,--out", line.shares, "Write each client's share into this folder, as NAME.npz")
      ->type_name("DIR");
  data.callback([&] { data_command(line.job, line.json, line.shares); });

  CLI::App& eval = *app.add_subcommand("eval", "Score saved weights on a job's test data");
  add_job_options(eval, line.job);
  add_device_options(eval, line.job);
  eval.add_option("--weights", line.weights, "A .safetensors or .npz file")->required()->type_name("FILE");
  eval.add_flag("--json", line.json, "Print JSON");
  eval.callback([&] { eval_command(line.job, line.weights, line.json); });
}

inline void add_model_choice(CLI::App& command, ModelChoice& choice) {
  command.add_option("RUN", choice.run, "The folder of a run")->required()->type_name("");
  command.add_option("--client", choice.client, "Take this client's own model")->type_name("NAME");
  command.add_flag("--best", choice.is_best, "Take the model that scored best, and not the last");
}

inline void add_result_commands(CLI::App& app, LocalCommandLine& line) {
  CLI::App& predict = *app.add_subcommand("predict", "Apply a run's model to new examples");
  add_model_choice(predict, line.predict.model);
  predict.add_option("DATA", line.predict.data, "The examples, in any format of a job's data")
      ->required()
      ->type_name("");
  predict.add_option("-o,--out", line.predict.out, "A .csv or .npz file (default: print CSV)")
      ->type_name("FILE");
  predict.add_option("--device", line.predict.device, "auto takes the GPU if the machine has one")
      ->type_name("")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  predict.callback([&] { predict_command(line.predict); });

  CLI::App& whole = *app.add_subcommand("export", "Write one whole model of a run");
  add_model_choice(whole, line.predict.model);
  whole.add_option("-o,--out", line.weights, "A .safetensors file")->required()->type_name("FILE");
  whole.callback([&] { export_command(line.predict.model, line.weights); });

  CLI::App& report = *app.add_subcommand("report", "Write one HTML page about a run, or comparing several");
  report.add_option("RUN", line.runs, "The folder of a run or a sweep")
      ->required()
      ->type_name("")
      ->take_all();
  report
      .add_option("-o,--out", line.report.out,
                  "The page (default: report.html in the folder or, for several, here)")
      ->type_name("FILE");
  report.add_option("--metric", line.report.metric, "Compare runs by this, such as auc or validation/loss")
      ->type_name("NAME");
  report.add_option("--target", line.report.target, "Count the rounds and bytes until it reaches this")
      ->type_name("X");
  report.callback([&] { fmt::print("{}\n", printable(write_report(line.runs, line.report).string())); });
}

inline void add_gpu_commands(CLI::App& app, LocalCommandLine& line) {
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
    exec_with_lease(line.exec);
  });
}

inline void add_doctor(CLI::App& app, LocalCommandLine& line) {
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
  command.add_flag("--json", line.json, "Print JSON");
  command.add_flag("--fix", options.fix, "Make the repair last, inside that Python alone");
  command.add_flag("--undo", options.undo, "Take back what --fix did")->excludes("--fix");
  command.add_flag("--quick", options.quick, "Only read files: leave out the live proof");
  command.add_option("--time-limit", options.seconds, "For each part of the live proof (default: 180)")
      ->type_name("SECONDS")
      ->check(at_least_one());
  command.add_flag(kProveKernelsFlag, line.proves_kernels)->group("");
  command.callback([&] {
    if (line.proves_kernels) return fmt::print("{}", prove_kernels_here());
    line.exit_status = doctor_command(line.doctor, line.json);
  });
}

}  // namespace covey
