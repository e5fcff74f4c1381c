// Comparisons, choices, and the constants that masks and positions are made of.
#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

void give_paired(Call& call, Pairing pairing) {
  call.give(call.paired(pairing, call.operand("self"), call.operand("other")));
}

void require_booleans(Call& call) {
  if (!is_boolean(call.result_facts()))
    throw unsupported("it works on the bits of integers, and only booleans are supported");
}

void translate_range(Call& call) {
  call.ignore({"end", "dtype", "device", "layout", "pin_memory"});
  const Traced numbers = call.counting(element_count(call.result_facts().shape));
  const float start = call.number("start", 0);
  const float step = call.number("step", 1);
  call.give(start == 0 && step == 1 ? numbers : call.scaled(numbers, step, start));
}

// Each column's number less each row's.
Traced diagonals(const BatchRules& rules, int64_t rows, int64_t columns) {
  return rules.plus(rules.counting(columns), rules.counting(rows, 1), -1);
}

void translate_triangle(Call& call, Pairing side) {
  const Traced x = call.self();
  const Shape shape = call.shape(x);
  const Traced diagonal = diagonals(call, shape[call.own_axis(-2, x)], shape[call.own_axis(-1, x)]);
  call.give(
      call.paired(Pairing::KeepIf, x, call.paired(side, diagonal, call.scalar(call.number("diagonal", 0)))));
}

void translate_identity(Call& call) {
  call.ignore({"dtype", "device", "layout", "pin_memory"});
  const int64_t rows = call.integer("n");
  call.give(call.curved(diagonals(call, rows, call.integer("m", rows)), {Curve::Kind::Not}));
}

void translate_one_hot(Call& call) {
  const Traced labels = call.self();
  call.give(call.paired(Pairing::Equal, call.with_axis(labels, call.rank(labels)),
                        call.counting(call.integer("num_classes"))));
}

}  // namespace

Translators logic_translators() {
  Translators table{
      {"arange", translate_range},
      {"eye", translate_identity},
      {"one_hot", translate_one_hot},
      {"tril", [](Call& call) { translate_triangle(call, Pairing::AtMost); }},
      {"triu", [](Call& call) { translate_triangle(call, Pairing::AtLeast); }},
      {"where",
       [](Call& call) {
         call.give(call.chosen(call.tensor("condition"), call.operand("self"), call.operand("other")));
       }},
      {"masked_fill",
       [](Call& call) { call.give(call.chosen(call.tensor("mask"), call.operand("value"), call.self())); }},
      {"bitwise_not",
       [](Call& call) {
         require_booleans(call);
         call.give(call.curved(call.self(), {Curve::Kind::Not}));
       }},
  };
#define COVEY_NAMED_PAIRING(kind, name, ...) \
  table[name] = [](Call& call) { give_paired(call, Pairing::kind); };
  COVEY_PAIRINGS(COVEY_NAMED_PAIRING)
  table.erase("");
  for (const std::string name : {"and", "or", "xor"}) {
    table[name] = table["bitwise_" + name] = [logical = table["logical_" + name]](Call& call) {
      require_booleans(call);
      logical(call);
    };
  }
  return table;
}

}  // namespace covey::torch
