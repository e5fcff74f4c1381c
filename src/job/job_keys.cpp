// Every key, once: its name, type, default, help and rules. Rules between keys are in the parsers.
// To add one, write its row with a plain default, read it in its section's parser, and put it in the docs.
#include "job/job_keys.h"

#include "job/site_file.h"

namespace covey {
namespace key_table {
namespace {

// clang-format off

const KeyDefault kNoDefault;
const KeyDefault kFromOtherKeys;

constexpr KeyRules kMayDiffer{.sweep = InSweep::MayDiffer};
constexpr int kLargestSide = 1 << 15;

ValueType file() { return text("."); }
ValueType gpu_list() { return text() | list_of(one_or_more(text())); }
ValueType duration() { return text("^([0-9.]+ *(ms|s|min|m|h|d) *)+$|^[0-9.]+$") | number(kNotNegative); }
ValueType byte_size() { return text("^[0-9.]+ *([bB]|[kKmMgGtT][iI]?[bB]?)$"); }
ValueType example_shape() { return one_or_more(integer(1), 6); }
ValueType image_size() { return one_or_more(integer(1, kLargestSide), 2); }

JobKeys split_keys() {
  return {
    {"x", file(), kNoDefault, "The file of inputs, in place of path."},
    {"y", file(), kNoDefault, "The file of labels that goes with x."},
    {"path", one_or_more(file()), kNoDefault, "The files, folders or patterns that hold the split."},
    {"split", text(), kNoDefault, "Which split to read, of a file that holds several."},
    {"label", one_or_more(text()), kNoDefault, "The column of labels, or several for several targets."},
    {"client", text(), kNoDefault, "The column that names each example's client. Beside x, a file of them."},
    {"ignore", one_or_more(text()), kNoDefault, "Columns to leave out."},
    {"header", boolean(), kNoDefault, "Whether the first line names the columns. Detected unless stated."},
    {"delimiter",
     one_of({"comma", "semicolon", "tab", "space", "bar"}) | one_of({",", ";", "\t", " ", "|"}), kNoDefault,
     "What separates the columns. Detected unless stated."},
    {"decimal", one_of({"point", "comma"}) | one_of({".", ","}), kNoDefault,
     "The decimal mark. Detected unless stated."},
    {"dates", one_of({"day_first", "month_first"}), kNoDefault,
     "The order of day and month, for a file in which no date shows it."},
    {"sheet", text(), kNoDefault, "Which sheet of a workbook to read."},
    {"image", one_or_more(text()), kNoDefault, "The column that names each row's image file, or one for each channel."},
    {"mask", text(), kNoDefault, "The column that names each image's mask."},
    {"folder", file(), kNoDefault, "Where the files that a table names are. By default, beside the table."},
  };
}

JobKeys synthetic_keys() {
  return {
    {"shape", example_shape(), required(), "Of one example: [features] or [channels, height, width]."},
    {"classes", integer(2, kMostClasses), recorded("10"),
     "How many classes there are. Under binary_cross_entropy the default is 2."},
    {"clients", integer(1), recorded("100"), "How many clients to make, unless the job's clients say."},
    {"examples", integer(1), recorded("50"), "Examples for each client."},
    {"test", integer(0), recorded("1000"), "Test examples."},
  };
}

JobKeys partition_keys() {
  return {
    {"kind", one_of({"iid", "dirichlet", "shards"}), recorded("iid"), "How examples are shared out."},
    {"clients", integer(1), recorded("100"), "How many clients to make, unless the job's clients say."},
    {"alpha", number(kPositive), recorded("0.5"), "For dirichlet. The smaller, the more clients differ."},
    {"shards", integer(1), recorded("2"), "For shards: how many each client draws."},
  };
}

JobKeys augment_keys() {
  return {
    {"crop", image_size(), kNoDefault, "A random crop in training, and the centre in testing."},
    {"pad", integer(0, kLargestSide), recorded("0"), "Pixels around a training image, before the random crop."},
    {"flip", boolean(), recorded("false"), "Mirrors half of the training images, left to right."},
    {"fill", number(), kNoDefault, "The value of the padding, before mean and std. By default, the edges'."},
  };
}

JobKeys patch_keys() {
  return {
    {"size", one_or_more(integer(1, kLargestSide), 3), required(), "One side, or each of them."},
    {"foreground", number({.low = 0, .high = 1}), recorded("0.33"),
     "The share of training patches that are centred on a class above 0."},
  };
}

JobKeys text_keys() {
  return {
    {"unit", one_of({"characters", "words"}), recorded("characters"), "What a token is."},
    {"length", integer(1, 1 << 20), recorded("80"), "The tokens in an example. For words the default is 20."},
    {"vocabulary", integer(1, kMostClasses - 4) | list_of(text()), recorded("10000"),
     "How many of the commonest tokens to keep, or the tokens in order."},
  };
}

JobKeys data_keys() {
  const ValueType split = one_or_more(file()) | section(split_keys());
  return {
    {"train", split, kNoDefault, "The training data: a path, FILE.py:FUNCTION, or a map with path and the format's own keys.",
     {.swarm = InSwarm::InSiteFile}},
    {"test", split, kNoDefault, "The test data, written as train is.",
     {.swarm = InSwarm::Local}},
    {"synthetic", section(synthetic_keys()), kNoDefault, "Made-up data, in place of train and test."},
    {"partition", section(partition_keys()), kNoDefault, "How to make clients, if the data names none.",
     {.sweep = InSweep::MayDiffer, .swarm = InSwarm::Local}},
    {"layout", one_of({"auto", "nchw", "nhwc"}), recorded("auto"), "Whether channels come first or last.",
     {.sites = ToSites::AsDefault, .sent_as = 13}},
    {"mean", one_or_more(number()), recorded("0"), "Subtracted from inputs: one, or one for each channel.",
     {.sites = ToSites::BindsIfStated, .sent_as = 5}},
    {"std", one_or_more(number(kPositive)), recorded("1"), "Divides inputs: one, or one for each channel.",
     {.sites = ToSites::BindsIfStated, .sent_as = 6}},
    {"shape", example_shape(), kNoDefault, "Of one example: [features] or [channels, height, width].",
     {.sites = ToSites::BindsIfStated, .sent_as = 1}},
    {"classes", integer(2, kMostClasses) | list_of(text(), 2), kNoDefault, "A count, or the names in order.",
     {.resume = OnResume::FixedAtServer, .sites = ToSites::BindsIfStated, .sent_as = 2}},
    {"positive", one_or_more(text()), kNoDefault, "The labels that become class 1. All others become 0.",
     {.resume = OnResume::FixedAtServer, .sites = ToSites::Binds, .sent_as = 4}},
    {"standardize", one_of({"none", "image", "features"}), recorded_if_stated("none"),
     "Scales each image by its own mean and deviation, or each feature by those of the training data.",
     {.sites = ToSites::Binds, .sent_as = 7}},
    {"center_crop", image_size(), kNoDefault, "Keeps the centre of every image: a size, or [height, width].",
     {.sites = ToSites::Binds, .sent_as = 8}},
    {"augment", section(augment_keys()), kNoDefault, "Random crops and flips of training images.",
     {.sites = ToSites::Binds, .sent_as = 9}},
    {"patches", section(patch_keys()), kNoDefault, "Trains on random patches of scans with masks, and tests on tiles.",
     {.sites = ToSites::Binds}},
    {"features", one_or_more(text()), kNoDefault, "The input columns, in order. By default, all others.",
     {.resume = OnResume::FixedAtServer, .sites = ToSites::BindsIfStated, .sent_as = 3}},
    {"missing", one_of({"refuse", "drop", "mean", "median"}) | one_or_more(number()),
     recorded_if_stated("refuse"), "What to do about a table's missing values, or the numbers that fill them.",
     {.sites = ToSites::AsDefault, .sent_as = 12}},
    {"categories", map_of(list_of(text())), kNoDefault, "For each column of text, its values in order.",
     {.sites = ToSites::Binds, .sent_as = 10}},
    {"text", section(text_keys()), kNoDefault, "Reads the data as texts, and turns them into tokens.",
     {.sites = ToSites::Binds}},
    {"divisor", number({.low = 1}), kNoDefault, "What whole numbers and 16-bit images are divided by.",
     {.sites = ToSites::Binds, .sent_as = 11}},
  };
}

ValueType loss_kind() { return one_of({"cross_entropy", "binary_cross_entropy", "mse"}); }

JobKeys loss_keys() {
  return {
    {"kind", loss_kind(), recorded("cross_entropy"), "Which loss it is."},
    {"weights", one_of({"balanced"}) | list_of(number(kNotNegative), 2), kNoDefault,
     "One for each class, or balanced for the inverse of their shares of the training labels."},
    {"smoothing", number({.low = 0, .high = 1}), "0", "The share of each label that is spread over all classes."},
    {"ignore", integer(-(1 << 24), 1 << 24), "-100", "The label that counts nowhere, such as padding's."},
  };
}

JobKeys schedule_keys() {
  return {
    {"kind", one_of({"constant", "cosine", "linear", "exponential"}), recorded("constant"),
     "How the rate falls after the warm-up."},
    {"warmup", integer(0, kLargestCount - 1), recorded("0"), "Rounds of rising to the full rate."},
    {"rounds", integer(1), recorded(kFromOtherKeys),
     "For cosine and linear: the last round before the final rate. By default, the job's last."},
    {"final", number(kBelowOne), recorded("0"), "For cosine and linear: the final rate, as a share of lr."},
    {"decay", number({.low = 0, .high = 1, .low_excluded = true}), recorded("0.99"),
     "For exponential: the factor of each drop."},
    {"every", integer(1), recorded("1"), "For exponential: the rounds between drops."},
  };
}

JobKeys local_keys() {
  return {
    {"epochs", integer(1), recorded("1"), "Passes over a client's examples."},
    {"steps", integer(1), kNoDefault, "In place of epochs: this many batches for every client."},
    {"batch", integer(1), recorded("32"), "Examples in each step."},
    {"shuffle", boolean(), recorded("true"), "A new order for each epoch, or file order.", kMayDiffer},
    {"optimizer", one_of({"sgd", "adam", "adamw"}), recorded("sgd"), "Each round starts a fresh one."},
    {"lr", number(kPositive), recorded("0.1"), "The learning rate. Adam needs about 0.001.", kMayDiffer},
    {"momentum", number(kBelowOne), recorded("0"), "For sgd.", kMayDiffer},
    {"weight_decay", number(kNotNegative), recorded("0"), "Applies to biases and norms too.", kMayDiffer},
    {"prox", number(kNotNegative), recorded("0"), "FedProx's mu.", kMayDiffer},
    {"beta1", number(kBelowOne), recorded("0.9"), "For adam and adamw: the first moment's decay.", kMayDiffer},
    {"beta2", number(kBelowOne), recorded("0.999"), "For adam and adamw: the second's.", kMayDiffer},
    {"eps", number({.low = 1e-30}), recorded("1e-8"), "For adam and adamw: added to the divisor.", kMayDiffer},
    {"clip", number(kPositive), kNoDefault, "The largest L2 norm of a step's whole gradient.", kMayDiffer},
    {"schedule", section(schedule_keys()), kNoDefault, "How lr changes from round to round.", kMayDiffer},
  };
}

JobKeys server_keys() {
  const Document usual_buffers = Document::list(
      {"*running_mean", "*running_var", "*moving_mean*", "*moving_variance*", "*batch_stats/*"});
  return {
    {"optimizer", one_of({"sgd", "adam", "yogi", "adagrad"}), recorded("sgd"),
     "How the server steps along the combined update."},
    {"lr", number(kPositive), recorded("1"), "The server's learning rate. Adaptive rules need 0.001 to 0.1."},
    {"momentum", number(kBelowOne), recorded("0"), "For sgd."},
    {"beta1", number(kBelowOne), recorded("0.9"), "The first moment's decay. For adagrad the default is 0."},
    {"beta2", number(kBelowOne), recorded("0.99"), "For adam and yogi: the second moment's decay."},
    // Its square must be a normal float32.
    {"tau", number({.low = 1e-18, .high = 1e18}), recorded("0.001"), "Added to an adaptive rule's divisor."},
    {"v0", number(kNotNegative), recorded(kFromOtherKeys), "The second moment's start. By default, tau squared."},
    {"bias_correction", boolean(), recorded("false"), "For adam and yogi: corrects the first steps' moments."},
    {"weighting", one_of({"examples", "uniform"}), recorded("examples"),
     "How much each client counts. It is uniform under privacy, and under api: swarm."},
    {"aggregate", one_of({"mean", "median", "trimmed_mean", "geometric_median", "krum", "multi_krum"}), recorded("mean"),
     "How updates are combined."},
    {"trim", number({.low = 0, .high = 0.5, .high_excluded = true}), recorded("0.1"),
     "For trimmed_mean: the share that is cut from each end."},
    {"faulty", integer(0), "1", "For krum and multi_krum: how many clients of a round may be faulty."},
    {"buffers", text() | list_of(text(), 0), recorded(usual_buffers),
     "For a trainer program: patterns of the tensors that are averaged but bypass the server's optimiser."},
    {"screen", boolean(), recorded_if_stated("true"),
     "Whether a site's or a program's update is checked for being far from the others."},
  };
}

JobKeys evaluate_keys() {
  const ValueType metric = one_of({"accuracy", "auc", "f1", "balanced_accuracy", "top5", "perplexity", "dice", "mae",
                                   "r2", "confusion", "loss"});
  return {
    {"every", integer(0), recorded("10"), "Rounds between evaluations. The last round has one too. 0 is never."},
    {"metrics", metric | list_of(metric, 0), Document::list({"accuracy"}), "What is scored, beside the loss.",
     {.sweep = InSweep::Same, .sites = ToSites::Always}},
    {"holdout", number(kBelowOne), "0", "The share of each client's examples that is kept for validation.",
     {.resume = OnResume::Fixed, .sweep = InSweep::Same, .sites = ToSites::NativeOnly}},
    {"finetune", integer(0), "0", "Epochs that a copy of a client's model trains before it is scored.",
     {.sweep = InSweep::Same, .sites = ToSites::NativeOnly}},
    {"best", text(), kNoDefault, "A metric. The model that scores best is kept as best.safetensors.",
     {.sweep = InSweep::Same}},
    {"patience", integer(1), kNoDefault, "The run stops after this many evaluations with no gain."},
  };
}

JobKeys privacy_keys() {
  return {
    {"unit", one_of({"client", "example"}), "client", "What is protected: each client, or each example, by DP-SGD.",
     {.sweep = InSweep::Same}},
    {"clip", number({.low = 1e-12, .high = 1e12}) | one_of({"adaptive"}), recorded("1"),
     "The largest L2 norm of a client's update, or of an example's gradient. adaptive follows the median."},
    {"noise_multiplier", number({.low = kLeastNoiseMultiplier, .high = kMostNoiseMultiplier}), recorded("1"),
     "The noise's deviation over clip."},
    {"epsilon", number(kPositive), kNoDefault, "In place of noise_multiplier: the budget for all rounds."},
    {"delta", number({.low = 1e-12, .high = 1, .high_excluded = true}), recorded("1e-5"),
     "Keep it well below 1 / clients."},
  };
}

JobKeys container_keys() {
  return {
    {"engine", one_of({"docker", "podman", "apptainer"}), recorded("docker"), "What runs the container."},
    {"image", text(), required(), "The image. For Apptainer, a path or a URL."},
    {"gpus", gpu_list(), recorded("all"), "The GPUs that its clients share, among the job's.",
     {.resume = OnResume::Free}},
    {"mounts", text() | list_of(text(), 0), kNoDefault, "Each is SOURCE:TARGET or SOURCE:TARGET:ro."},
    {"args", text() | list_of(text(), 0), kNoDefault, "Further flags for the engine."},
  };
}

JobKeys trainer_keys() {
  const JobKeys reference{{"from", file(), required(), "The job file whose trainer.env has the value."}};
  return {
    {"command", one_or_more(text()), kNoDefault, "A list, or a string that is split into words."},
    {"api", one_of({"covey", "nvflare", "flower", "swarm"}), recorded("covey"),
     "The interface that the program was written for."},
    {"app", text("^[^:]+:[^:]+$"), kNoDefault, "For nvflare and flower: what to run, as MODULE:NAME."},
    {"format", one_of({"auto", "numpy", "torch", "keras_layers"}), recorded("auto"),
     "For nvflare: how the script gets its weights."},
    {"strategy", one_of({"check", "ignore"}), recorded_if_stated("check"),
     "For flower: whether the app's own strategy must be the job's."},
    {"gpus_per_client", one_of({"auto"}) | integer(0, 1024), recorded("auto"),
     "auto is 1 if the machine has a GPU, else 0."},
    {"gpu_memory", one_of({"auto"}) | byte_size(), recorded("auto"),
     "What a client takes on each of its GPUs, such as 20GiB. auto measures it.",
     {.resume = OnResume::Free}},
    {"retries", integer(0, 100), recorded("2"), "How often a task that crashes is tried again.",
     {.resume = OnResume::Free}},
    {"config", map_of({}), recorded(Document::map()), "Any YAML, handed to the program.",
     {.sites = ToSites::AsDefault, .swarm = InSwarm::Agreed}},
    {"env", map_of(text() | section(reference)), recorded(Document::map()),
     "Variables to add. Their values are not stored."},
    {"workdir", text(), recorded("."), "Where the program starts, from the job's folder."},
    {"container", section(container_keys()), kNoDefault, "Runs the command in a container."},
  };
}

JobKeys round_keys() {
  return {
    {"quorum", one_of({"all"}) | integer(1), recorded("all"),
     "The answers that a round needs. In a swarm the default is a majority."},
    {"grace", duration(), recorded("30s"), "How much longer the others may take, once there is a quorum."},
    {"deadline", duration(), recorded("1h"), "The most that a task may take."},
    {"buffer", integer(1), kNoDefault, "A server steps whenever so many updates have come, and waits for no site (FedBuff)."},
    {"staleness", number({.low = 0, .high = 10}), "0.5", "With buffer: an update t steps old is scaled by (1 + t) to minus this power."},
  };
}

JobKeys compress_keys() {
  return {
    {"bits", integer(8, 8), kNoDefault, "Sends each weight's change in so many bits."},
    {"top", number({.low = 0, .high = 1, .low_excluded = true}), kNoDefault,
     "In its place: sends this share of the changes, the largest, and keeps the rest for later rounds."},
  };
}

JobKeys top_keys() {
  return {
    {"rounds", integer(1), kNoDefault, "How many rounds to train. Required, except under api: swarm.",
     {.resume = OnResume::Free, .sweep = InSweep::MayDiffer, .sites = ToSites::Always}},
    {"name", text(), recorded(kFromOtherKeys), "Names the run folder. By default, the file's stem.",
     {.resume = OnResume::Free, .sweep = InSweep::MayDiffer, .sites = ToSites::Always}},
    {"seed", integer(0, INT64_MAX), recorded("0"), "Decides every random draw, except those of privacy.",
     {.sweep = InSweep::MayDiffer, .sites = ToSites::Always}},
    {"cohort", one_of({"all"}) | integer(1), recorded("all"), "Clients in each round.",
     {.resume = OnResume::Warned, .sweep = InSweep::MayDiffer}},
    {"gpus", gpu_list(), recorded("all"), "The GPUs to use, by index or UUID.",
     {.resume = OnResume::Free, .swarm = InSwarm::InSiteFile}},
    {"init", file(), kNoDefault, "Starting weights: a .safetensors or .npz file, or FILE.py:FUNCTION.",
     {.resume = OnResume::ByEffect, .sweep = InSweep::MayDiffer, .swarm = InSwarm::Local}},
    {"model", supplied_name() | text("\\.pt2$|\\.keras$|\\.py:."), kNoDefault,
     "A built-in, a .pt2 or .keras file, or FILE.py:FUNCTION. Required unless there is a trainer.",
     {.sites = ToSites::NativeOnly}},
    {"engine", one_of({"auto", "native", "torch"}), "auto",
     "What trains the model. auto is native where that computes it exactly, and else PyTorch in your Python.",
     {.resume = OnResume::ByEffect}},
    {"initializer", one_of({"pytorch", "glorot"}), recorded("pytorch"),
     "For a built-in without init: PyTorch's default distributions, or Keras's.", kMayDiffer},
    {"loss", loss_kind() | text("\\.py:.") | section(loss_keys()), recorded("cross_entropy"),
     "What training minimises: a kind, a map of it and its settings, or FILE.py:FUNCTION.",
     {.sites = ToSites::NativeOnly}},
    {"frozen", text() | list_of(text(), 0), Document::list({}),
     "Patterns of the names of weights that are not trained, such as backbone.*",
     {.sites = ToSites::NativeOnly}},
    {"personal", text() | list_of(text(), 0), Document::list({}),
     "Patterns of the names of weights that never leave a client, such as fc.* ; or norms, for every norm layer.",
     {.sites = ToSites::Always}},
    {"precision", one_of({"auto", "fp32", "tf32", "bf16"}), recorded("auto"),
     "Of the factors of matrix products. auto is tf32 where it exists.",
     {.resume = OnResume::Warned, .sites = ToSites::NativeOnly}},
    {"data", section(data_keys()), kNoDefault, "The examples, and how they are read.",
     {.resume = OnResume::ByEffect}},
    {"local", section(local_keys()), kNoDefault, "How a client trains.",
     {.resume = OnResume::Warned, .sites = ToSites::NativeOnly}},
    {"algorithm", selection(), "fedavg", "The federated algorithm: a name or FILE.py:CLASS, or a map of that and its parameters.",
     {.sweep = InSweep::MayDiffer, .sites = ToSites::Always}},
    {"server", section(server_keys()), kNoDefault, "How updates are combined and applied.",
     {.resume = OnResume::Warned, .sweep = InSweep::MayDiffer}},
    {"evaluate", section(evaluate_keys()), kNoDefault, "When the model is scored.",
     {.resume = OnResume::Free, .sweep = InSweep::MayDiffer}},
    {"privacy", section(privacy_keys()), kNoDefault,
     "Differential privacy. Write {} for the defaults.", {.sweep = InSweep::MayDiffer, .sites = ToSites::Always}},
    {"compress", section(compress_keys()), kNoDefault, "Makes the updates that sites send smaller.",
     {.resume = OnResume::Warned}},
    {"secure", one_of({"auto"}) | boolean(), "auto",
     "Whether sites mask their updates, so that only a sum is seen. auto is wherever the job allows.",
     {.resume = OnResume::Free}},
    {"clients", integer(1, kMostClients) | list_of(text()), kNoDefault,
     "A list of names, or a count for site-1, site-2, and so on."},
    {"trainer", section(trainer_keys()), kNoDefault, "Your own program, in place of the native engine.",
     {.resume = OnResume::Warned, .swarm = InSwarm::InSiteFile}},
    {"round", section(round_keys()), kNoDefault, "How long a round waits, and for how many.",
     {.resume = OnResume::Free}},
  };
}

JobKeys allow_keys() {
  return {
    {"min_examples", integer(1), "10", "The native engine sends no update, score or statistic of fewer examples."},
    {"min_sites", integer(3, 1000), "3", "No masked sum of fewer sites has this one's update."},
    {"clear", one_of({"first", "always", "never"}), "first",
     "When updates may leave unmasked. first is until this identity has once masked a round."},
    {"own_scores", boolean(), "true", "Whether a masked evaluation also tells this site's own scores."},
    {"jobs", one_of({"any", "approved"}), "any", "With approved, each new job waits for `covey approve`."},
    {"columns", one_of({"all"}) | list_of(text()), "all", "The only columns of a table that a job may read."},
    {"arrays", text() | list_of(text(), 0), Document::list({}), "The arrays beside x and y that a job's model may read."},
  };
}

JobKeys budget_keys() {
  return {
    {"epsilon", number(kPositive), required(), "The most that may be spent."},
    {"delta", number({.low = 1e-12, .high = 1, .high_excluded = true}), "1e-5", "Keep it well below 1 / examples."},
  };
}

JobKeys site_top_keys() {
  const auto as_in_job = [](const char* name) { return *find_key(job_keys(), name); };
  return {
    as_in_job("data"),
    as_in_job("trainer"),
    {"device", one_of({"auto", "cpu", "cuda"}), "auto", "Where the native engine trains.",
     {.swarm = InSwarm::InSiteFile}},
    as_in_job("gpus"),
    {"weight", number({.low = kLeastWeight, .high = kMostWeight}), "1",
     "In a swarm, multiplies what server.weighting gives this peer.",
     {.swarm = InSwarm::InSiteFile}},
    {"allow", section(allow_keys()), kNoDefault, "What a job may ask of this site.",
     {.swarm = InSwarm::InSiteFile}},
    {"privacy", section(budget_keys()), kNoDefault,
     "A budget for each example, over all the jobs that this identity ever trains."},
  };
}

// clang-format on

}  // namespace
}  // namespace key_table

const JobKeys& job_keys() {
  static const JobKeys keys = key_table::top_keys();
  return keys;
}

const JobKeys& site_keys() {
  static const JobKeys keys = key_table::site_top_keys();
  return keys;
}

}  // namespace covey
