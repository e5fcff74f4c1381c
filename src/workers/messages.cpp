#include "workers/messages.h"

#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/json.h"
#include "base/random.h"
#include "base/text.h"

namespace covey::workers {
namespace {

using Json = nlohmann::json;
using OrderedJson = nlohmann::ordered_json;

constexpr int kProtocol = 1;
constexpr int kDeepestMessage = 16;

std::string as_line(const OrderedJson& value) {
  return json_text(value);
}

OrderedJson as_json(const Document& document) {
  if (document.kind == Document::Kind::Null) return nullptr;
  if (document.kind == Document::Kind::Scalar) {
    if (document.is_quoted || document.reads_as_text()) return document.text;
    if (const std::optional<int64_t> whole = parse_integer(document.text)) return *whole;
    if (const std::optional<double> number = parse_number(document.text)) return *number;
    return lower_case(document.text) == "true";
  }
  const bool is_list = document.kind == Document::Kind::List;
  OrderedJson result = is_list ? OrderedJson::array() : OrderedJson::object();
  for (const Document& child : document.children) {
    (is_list ? result.emplace_back() : result[child.key]) = as_json(child);
  }
  return result;
}

Error malformed(const std::string& cause) {
  return bad_input(cause, "");
}

Json parse_message(const std::string& line, const char* type) {
  if (nests_deeper(line, kDeepestMessage))
    throw malformed(fmt::format("it has more than {} levels", kDeepestMessage));
  Json message = Json::parse(line, nullptr, false);
  if (!message.is_object()) throw malformed(fmt::format("expected a JSON object, found {}", in_quotes(line)));
  if (message["type"] != type) {
    throw malformed(fmt::format("expected the type '{}', found {}", type, in_quotes(message["type"].dump())));
  }
  return message;
}

int64_t count_in(const Json& value, const std::string& what, int64_t most) {
  if (value.is_number_unsigned() && value.get<uint64_t>() <= static_cast<uint64_t>(most)) return value;
  throw malformed(
      fmt::format("{}: expected a whole number from 0 to {}, found {}", what, most, in_quotes(value.dump())));
}

TensorInfo parse_tensor(const Json& entry, int64_t file_bytes) {
  TensorInfo tensor{entry.at("name"), {}, {}};
  const std::string name = in_quotes(tensor.name);
  const std::optional<ElementType> type = number_type_named(entry.at("dtype"));
  if (!type) {
    throw malformed(
        fmt::format("{} has the unknown dtype {}", name, in_quotes(entry.at("dtype").get<std::string>())));
  }
  if (tensor.name == "__metadata__") {
    throw malformed(name + " cannot be a tensor's name in a safetensors file");
  }
  tensor.type = *type;
  for (const Json& size : entry.at("shape").get_ref<const Json::array_t&>()) {
    tensor.shape.push_back(count_in(size, "a size of " + name, INT64_MAX));
  }
  tensor.offset = count_in(entry.at("offset"), "the offset of " + name, file_bytes);
  if (element_count(tensor.shape, type->bytes) > file_bytes - tensor.offset) {
    throw malformed(fmt::format("{} goes past the end of the reply's file, of {} bytes", name, file_bytes));
  }
  return tensor;
}

// Lists within lists, such as a confusion matrix, are taken row after row.
std::optional<Omission> add_numbers(const Json& value, Tally& tally) {
  if (value.is_array()) {
    for (const Json& item : value) {
      if (const std::optional<Omission> omission = add_numbers(item, tally)) return omission;
    }
    return std::nullopt;
  }
  if (!value.is_number()) return value.is_null() ? Omission::NotFinite : Omission::NotANumber;
  tally.sums.push_back(value.get<double>() * tally.examples);
  return std::abs(tally.sums.back()) < kLargestTally ? std::nullopt : std::optional(Omission::NotFinite);
}

void parse_metrics(const Json& metrics, Reply& reply) {
  if (!metrics.is_object()) return;
  for (const auto& [name, value] : metrics.items()) {
    Tally tally{{}, std::max(1.0, static_cast<double>(reply.examples)), value.is_array()};
    if (const std::optional<Omission> omission = add_numbers(value, tally)) {
      reply.left_out[name] = *omission;
    } else {
      reply.metrics[name] = std::move(tally);
    }
  }
}

SwarmSettings parse_wishes(const Json& swarm) {
  SwarmSettings wishes{.has_finished = swarm.value("finished", false)};
  if (swarm.contains("quorum")) wishes.quorum = count_in(swarm.at("quorum"), "quorum", INT32_MAX);
  if (swarm.contains("aggregate")) wishes.aggregate = swarm.at("aggregate").get<std::string>();
  if (swarm.contains("weight"))
    wishes.weight = std::max<int64_t>(1, count_in(swarm.at("weight"), "weight", 100));
  return wishes;
}

}  // namespace

std::string Task::describe() const {
  if (kind == Kind::Weights) return "the starting weights";
  return fmt::format("{}round {}", kind == Kind::Evaluate ? "the evaluation of " : "", round);
}

Task make_task(const Job& job, Task::Kind kind, int client, int round, Standing standing) {
  const RandomKey key =
      derive(derive(seed_key(job.seed, kind == Task::Kind::Train ? "client" : "evaluate"), round),
             job.clients.name(client));
  return {kind, client, round, static_cast<int>(RandomStream(key).bits() >> 1), std::move(standing)};
}

std::string json_of(const Document& document) {
  return as_line(as_json(document));
}

std::string describe_tensors(const std::vector<TensorInfo>& tensors) {
  OrderedJson list = OrderedJson::array();
  for (const TensorInfo& tensor : tensors) {
    list.push_back({{"name", tensor.name},
                    {"dtype", to_string(tensor.type)},
                    {"shape", tensor.shape},
                    {"offset", tensor.offset}});
  }
  return as_line(list);
}

bool comes_with_data(const Job& job, const Task& task) {
  return job.trainer && job.trainer->data_of && task.kind != Task::Kind::Weights;
}

std::string welcome_message(const Job& job, int client, const Path& state_dir) {
  const TrainerSpec& trainer = job.trainer.value();
  const Document& server = job.role == JobRole::Site ? job.servers_keys : *job.resolved.find("server");
  return as_line({{"type", "welcome"},
                  {"protocol", kProtocol},
                  {"job", job.name},
                  {"rounds", job.rounds},
                  {"clients", job.clients.count},
                  {"client", job.clients.name(client)},
                  {"index", client},
                  {"state_dir", state_dir.string()},
                  {"api", trainer.api},
                  {"app", trainer.app.empty() ? OrderedJson() : OrderedJson(trainer.app)},
                  {"format", trainer.format},
                  {"server", trainer.checks_strategy ? as_json(server) : OrderedJson()},
                  {"config", as_json(trainer.config)}});
}

std::string task_message(const Job& job, const Task& task, const Path& state_dir,
                         const std::string& tensors) {
  constexpr std::array kKinds{"weights", "train", "evaluate"};
  std::string line = as_line({{"type", "task"},
                              {"kind", kKinds.at(static_cast<size_t>(task.kind))},
                              {"client", job.clients.name(task.client)},
                              {"index", task.client},
                              {"round", task.round},
                              {"seed", task.seed},
                              {"state_dir", state_dir.string()}});
  return line.insert(line.size() - 1, ",\"tensors\":" + tensors +
                                          (comes_with_data(job, task) ? ",\"data\":true" : "") +
                                          (task.details.empty() ? "" : ",\"details\":" + task.details));
}

std::string stop_message(bool is_final) {
  return as_line({{"type", "stop"}, {"final", is_final}});
}

void check_hello(const std::string& line) {
  const Json protocol = parse_message(line, "hello")["protocol"];
  if (protocol != kProtocol) {
    throw malformed(fmt::format("the worker speaks protocol {}, and this Covey speaks {}",
                                in_quotes(protocol.dump()), kProtocol));
  }
}

Reply parse_reply(const std::string& line, int file) {
  Json message = parse_message(line, "reply");
  struct stat facts {};
  fstat(file, &facts);
  Reply reply;
  try {
    reply.stored = {file, {}, message.value("difference", false)};
    std::set<std::string> names;
    for (const Json& entry : message["tensors"]) {
      const TensorInfo& tensor = reply.stored.tensors.emplace_back(parse_tensor(entry, facts.st_size));
      if (!names.insert(tensor.name).second) throw malformed(in_quotes(tensor.name) + " is listed twice");
    }
    if (message.contains("examples")) {
      reply.examples = count_in(message["examples"], "examples", kMostExamples);
    }
    parse_metrics(message["metrics"], reply);
    if (!message["buffers"].is_null()) message["buffers"].get_to(reply.buffers);
    if (!message["structure"].is_null()) message["structure"].get_to(reply.structure);
    if (!message["swarm"].is_null()) reply.swarm = parse_wishes(message["swarm"]);
  } catch (const Json::exception& problem) {
    const std::string text = problem.what();
    throw malformed(text.substr(text.find("] ") + 2));
  }
  return reply;
}

}  // namespace covey::workers
