// What a client keeps and computes beyond plain training, as sums of vectors of the model's shape. A vector
// has a value for each trained weight that is not personal.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tensor/tensors.h"

namespace covey {

// Of one client in one round.
struct ClientFacts {
  double steps = 0;
  double lr = 0;
  double examples = 0;
  std::vector<float> label_counts = {};  // only if the loss reads them
};

constexpr int kPlainFacts = 3;

using Coefficient = std::function<double(const ClientFacts&)>;

inline Coefficient fixed_at(double value) {
  return [value](const ClientFacts&) { return value; };
}

struct VectorTerm {
  // The first two are known once the client has trained. The update is its weights less those at its start.
  enum class Of { Update, Weights, Start, State, Shared };

  Of of = Of::Start;
  int index = 0;  // among the rule's `state` or `shared`
  Coefficient times = fixed_at(1);
};

// It has at most one term of the update, and that one first.
using Combination = std::vector<VectorTerm>;
constexpr size_t kMostTerms = 5;

// The part of a client's state that is its own model. It is scored and exported in the global tensors' place.
constexpr const char* kPersonal = "personal";

struct StateVector {
  std::string name;
  Combination next;
};

struct ClientRule {
  std::vector<StateVector> state = {};
  std::vector<std::string> shared = {};    // the server's vectors
  Combination offset = {};                 // is added to each gradient
  std::optional<Combination> update = {};  // is sent in place of the plain one

  // If set, the client first trains its one state vector, kPersonal, as a whole model with this pull.
  std::optional<double> own_model_pull = {};
  int facts = 0;  // how many the loss reads: the steps, the rate, the examples, and each class's count

  bool is_plain() const { return state.empty() && shared.empty() && offset.empty() && !update; }

  // Those of `offset`, of each `next`, and of `update`.
  std::vector<VectorTerm> terms() const;
};

// The tensors of a server's state that its clients read are named PREFIX/VECTOR/TENSOR. One that is absent is
// zero, except that a client's own model starts as the global one.
constexpr const char* kSharedPrefix = "shared/";
constexpr const char* kInitialPrefix = "initial/";

inline bool is_for_clients(const std::string& name) {
  return name.starts_with(kSharedPrefix) || name.starts_with(kInitialPrefix);
}

// Only those, and perhaps without the initial ones.
Tensors state_for_clients(const Tensors& server_state, bool with_initial);

// To a site, those travel beside the model's tensors, with this before their names.
constexpr std::string_view kSentStatePrefix = "covey/";

std::vector<TensorInfo> without_sent_state(std::vector<TensorInfo> tensors);

// Of a client that has never been counted.
Tensors initial_client_state(const std::vector<TensorInfo>& layout, const Tensors& weights,
                             const Tensors& server_state);

// The global weights with a client's own in their place. `aliases` gives the first name of each further one.
Tensors own_model(Tensors weights, const Tensors& client_state,
                  const std::map<std::string, std::string>& aliases);

}  // namespace covey
