// Instructions that read the data: examples, indices into tables, and the labels that losses compare with.
#pragma once

#include "model/instructions/grid.h"

namespace covey {

// Fetches and scales the batch's examples.
struct Gather {
  static constexpr const char* kName = "gather";

  Ref out;
  int width = 0;
  int channels = 0;

  template <class Visit>
  COVEY_PORTABLE void reads(Visit /*visit*/) {}
  COVEY_WRITES(out)
};

// Fetches part of each example's row of targets, or its class.
struct Fetch : OnGrid<false, false> {
  static constexpr const char* kName = "fetch";
  static constexpr int kClass = -1;

  int first = kClass;
  int width = 1;
  Ref out;

  Grid grid() const { return {per_row(), 1, 1, width}; }
  template <class Visit>
  COVEY_PORTABLE void reads(Visit /*visit*/) {}
  COVEY_WRITES(out)
};

// Random numbers, from the standard normal distribution or evenly from [0, 1).
struct Draw : OnGrid<false, false> {
  static constexpr const char* kName = "draw";

  bool is_normal = true;
  int ordinal = 0;
  int width = 1;
  Ref out;

  Grid grid() const { return {per_row(), 1, 1, width}; }
  template <class Visit>
  COVEY_PORTABLE void reads(Visit /*visit*/) {}
  COVEY_WRITES(out)
};

// Cuts a picture out of each image. Off the image, it has the value `fill`, scaled as the examples are.
struct Crop : ByLine {
  static constexpr const char* kName = "crop";

  // The picture starts at `first` plus a draw below `choices`.
  struct Cut {
    int inputs = 0;
    int outputs = 0;
    int first = 0;
    int choices = 1;
  };

  Cut down;
  Cut across;
  int channels = 0;
  bool flips = false;  // half of the pictures, left to right
  float fill = 0;
  Ref in;
  Ref out;

  Grid grid() const { return {per_row(), down.outputs, 1, 1, across.outputs * channels}; }
  COVEY_READS(in)
  COVEY_WRITES(out)
};

struct Table {
  Ref ref;
  int entries = 0;
  int width = 0;
  int entry_stride = 0;
  int column_stride = 0;
};

// Copies out the entry that each index names. A bad index sets the slot's `stray_index`.
struct Lookup : ByElement {
  static constexpr const char* kName = "lookup";

  Table table;
  int count = 0;  // of indices, in an example
  Ref indices;
  Ref out;

  Grid grid() const { return {per_row(), 1, count, table.width, 1, table.column_stride == 1}; }
  COVEY_READS(table.ref, indices)
  COVEY_WRITES(out)
};

// Adds each index's gradient to its entry. The entries are dealt to a few owners, and each adds in the order
// of the batch, so no two threads meet at a sum.
struct LookupGradient : ByLine {
  static constexpr const char* kName = "lookup_gradient";
  static constexpr int kOwners = 32;

  Table table;
  int count = 0;
  int padding = -1;  // the entry that gets no gradient
  Ref indices;
  Ref gradient;

  Grid grid() const { return {kEachStep, 1, kOwners, 1, table.width}; }
  COVEY_READS(indices, gradient)
  COVEY_WRITES(table.ref)
};

// Adds the batch's loss and hits to the client's totals.
struct CrossEntropy {
  static constexpr const char* kName = "cross_entropy";

  Ref logits;
  Ref gradient;  // of the batch's mean loss; None when not training
  int classes = 0;

  COVEY_READS(logits)
  COVEY_WRITES(gradient)
};

// The same for a loss that compares each output with a target of its own.
struct TargetLoss : ByLine {
  static constexpr const char* kName = "target_loss";

  bool binary = false;  // cross-entropy of logits; else squared error
  int width = 0;
  Ref outputs;
  Ref gradient;

  Grid grid() const { return {kEachStep, 1, 1, 1, 32 * width}; }
  COVEY_READS(outputs)
  COVEY_WRITES(gradient)
};

// What a loss counts, for a label or summed over many. The mean loss is the first over the second.
enum Tallied : int { kLossSum, kLossWeight, kHits, kJudged, kTalliedCount };

// PyTorch's cross-entropy, at each position. A label that is no class sets the slot's `stray_index`.
struct LabelLoss : ByLine {
  static constexpr const char* kName = "label_loss";

  int positions = 1;
  int classes = 0;
  float smoothing = 0;
  float ignored = 0;  // the label that counts nowhere
  Ref logits = {};
  Ref labels = {};
  Ref weights = {};   // of the classes; optional
  Ref gradient = {};  // going backward, that of what is tallied; else None
  Ref out = {};       // what is tallied, or the logits' gradient
  Extent images = {1, Extent::Per::BatchRow};

  Grid grid() const { return {images, 1, positions, 1, classes}; }
  COVEY_READS(logits, labels, weights, gradient)
  COVEY_WRITES(out)
};

// Adds what a batch has tallied to the client's totals.
struct AddTallies : OnGrid<false, false> {
  static constexpr const char* kName = "add_tallies";

  Ref tallies;

  Grid grid() const { return {kEachStep}; }
  COVEY_READS(tallies)
  template <class Visit>
  COVEY_PORTABLE void writes(Visit /*visit*/) {}
};

}  // namespace covey
