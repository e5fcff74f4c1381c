// A matrix product's epilogue with its addresses worked out for one client.
#pragma once

#include "engine/frame.h"

namespace covey {

// A null pointer turns its stage off. All but `bias` are indexed as `out` is.
struct Sink {
  float* out;
  const float* bias;
  const float* gate;
  float* velocity;
  const float* anchor;
  bool adds_output;
  float output_weight;
  bool relu;
  bool descend;
  LocalRule rule;
};

COVEY_PORTABLE Sink sink_of(const Ref& out, const Epilogue& epilogue, const Cursor& cursor,
                            const Frame& frame) {
  const bool decayed = epilogue.addend == Epilogue::Addend::DecayedOutput;
  return {cursor.at(out),
          cursor.at(epilogue.bias),
          cursor.at(epilogue.gate),
          cursor.at(epilogue.velocity),
          cursor.slot->rule.pull != 0 ? cursor.at(epilogue.anchor) : nullptr,
          epilogue.addend != Epilogue::Addend::None,
          decayed ? frame.base_weights[cursor.slot->run * frame.table_floats + cursor.slot->step] : 1,
          epilogue.relu,
          epilogue.descend,
          cursor.slot->rule};
}

COVEY_PORTABLE Sink sink_of(const MatMul& product, const Cursor& cursor, const Frame& frame) {
  return sink_of(product.out, product.epilogue, cursor, frame);
}

}  // namespace covey
