#include "app/data_shares.h"

#include "app/load_data.h"
#include "base/error.h"
#include "base/text.h"
#include "data/shares.h"

namespace covey {
namespace {

std::vector<std::string> names_for_files(const Clients& clients) {
  std::vector<std::string> names(clients.count());
  for (int client = 0; client < clients.count(); ++client) {
    if (is_client_name(names[client] = clients.name(client))) continue;
    throw bad_input(
        fmt::format("the data's client {} cannot be the name of a file", in_quotes(names[client])),
        "rename it, with printable letters and no '/'");
  }
  return names;
}

}  // namespace

void open_data_of_program(Job& job) {
  if (!job.trainer || !job.trainer->takes_data || job.trainer->data_of) return;
  if (!job.data.train && !job.data.synthetic)
    throw job.error("data", "expected `train`", "name the training data");
  LoadedData loaded = load_data_with_readings(job.data, job.seed);
  if (job.is_private() && !job.data.resumes) refuse_learning_privately(job.data, loaded);
  record_data(job.data, loaded, job.resolved);
  if (job.clients.count == 0)
    job.clients = {loaded.dataset.clients.count(), names_for_files(loaded.dataset.clients)};
  give_data_to_program(job, std::move(loaded));
}

void give_data_to_program(Job& job, LoadedData loaded) {
  const auto dataset = std::make_shared<const Dataset>(std::move(loaded.dataset));
  const auto tested = std::make_shared<const std::vector<std::vector<int32_t>>>(test_shares(*dataset));
  job.trainer.value().data_fingerprint = dataset->fingerprint();
  job.trainer->data_of = [dataset, tested, is_site = job.data.site.has_value()](int client) {
    const int own = is_site ? 0 : client;
    std::map<std::string, std::string> arrays;
    for (auto& [name, file] : share_as_npy(*dataset, dataset->train, dataset->clients.examples(own), true))
      arrays["train/" + name] = std::move(file);
    if (dataset->test.count() == 0) return npz_of(arrays);
    for (auto& [name, file] : share_as_npy(*dataset, dataset->test, tested->at(own), true))
      arrays["test/" + name] = std::move(file);
    return npz_of(arrays);
  };
}

void write_shares(const Dataset& dataset, const Path& folder) {
  if (dataset.clients.count() == 0)
    throw bad_input("--out: the job has no training data to share out", "add data.train");
  if (!dataset.train.scans.all.empty())
    throw bad_input("--out: scans of many sizes are not one array",
                    "give each client its own folders of images and masks");
  const std::vector<std::string> names = names_for_files(dataset.clients);
  make_folder(folder);
  if (!std::filesystem::is_empty(folder))
    throw bad_input(fmt::format("--out: {} is not empty", printable(folder.string())), "name a new folder");
  const std::vector<std::vector<int32_t>> tested = test_shares(dataset);
  for (int client = 0; client < dataset.clients.count(); ++client) {
    const std::string name = names[client] + ".npz";
    File(folder / name, File::Mode::Replace)
        .write(npz_of(share_as_npy(dataset, dataset.train, dataset.clients.examples(client), false)));
    if (tested[client].empty()) continue;
    make_folder(folder / "test");
    File(folder / "test" / name, File::Mode::Replace)
        .write(npz_of(share_as_npy(dataset, dataset.test, tested[client], false)));
  }
}

}  // namespace covey
