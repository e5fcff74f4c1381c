// A max-pool that a matrix product takes part in. Its windows lie side by side, so a pixel is in at most one.
#pragma once

#include "base/divisor.h"
#include "model/ref.h"

namespace covey {

// A window, counted through all the images, and a pixel's place in it.
struct WindowTap {
  int window;  // -1 for a pixel that is left over at an edge
  int tap;
};

struct Pooling {
  enum class Of : int {
    Nothing,
    Output,  // m counts the pixels of one window after another, and each window makes one row of `out`

    // The operand is indexed as the gradient of the pool's input, and holds that of its output.
    Left,
    Right,
  };

  struct Side {
    Divisor pixels = {};
    Divisor window = {};
    Divisor windows = {};
  };

  Of of = Of::Nothing;
  Side down = {};
  Side across = {};
  Ref choice = {};  // as MaxPool's

  COVEY_PORTABLE int taps() const { return down.window.value * across.window.value; }
  COVEY_PORTABLE int pixels() const { return down.pixels.value * across.pixels.value; }
  COVEY_PORTABLE int windows() const { return down.windows.value * across.windows.value; }

  // Rows of the product for each row of its output.
  COVEY_PORTABLE int rows_merged() const { return of == Of::Output ? taps() : 1; }

  // How many rows the left operand has, with those left over, for this many of the product.
  COVEY_PORTABLE int patch_rows(int rows) const {
    return of == Of::Output ? rows / taps() / windows() * pixels() : rows;
  }

  // The row of the left operand that makes a row of the product.
  COVEY_PORTABLE int patch_row(int row) const { return of == Of::Output ? pixel_by_windows(row) : row; }

  // The pixel that comes `row`th when they are counted window by window.
  COVEY_PORTABLE int pixel_by_windows(int row) const {
    const int x = across.window.take_remainder(row);
    const int y = down.window.take_remainder(row);
    const int left = across.windows.take_remainder(row) * across.window.value;
    const int top = down.windows.take_remainder(row) * down.window.value;
    return (row * down.pixels.value + top + y) * across.pixels.value + left + x;
  }

  COVEY_PORTABLE WindowTap window_of(int pixel) const {
    int x = across.pixels.take_remainder(pixel);
    int y = down.pixels.take_remainder(pixel);
    const int tap = down.window.take_remainder(y) * across.window.value + across.window.take_remainder(x);
    const bool covered = y < down.windows.value && x < across.windows.value;
    return {covered ? (pixel * down.windows.value + y) * across.windows.value + x : -1, tap};
  }
};

// Tiles hold whole windows, so only those of a power of two up to this are pooled as they are made.
constexpr int kMostPooledTaps = 16;

}  // namespace covey
