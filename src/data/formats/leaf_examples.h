// Collects the nested lists of LEAF's users into arrays, and checks that all examples have one shape.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "data/gather.h"
#include "data/split.h"

namespace covey {

class LeafExamples {
 public:
  explicit LeafExamples(const std::string& origin);

  void begin_user(const std::string& file, const std::string& user);
  int64_t end_user();  // returns the user's number of examples

  // What follows is the content of the user's list x, or else of y.
  void begin_field(bool is_input);
  void open_list();
  void close_list();
  void add_number(double value);
  void add_text(const std::string& text);

  Split finish() &&;

 private:
  struct Values {
    const char* name;
    Array array;
    std::optional<Shape> shape = {};  // of one example; an axis is 0 until its first list has ended
    int64_t count = 0;                // of the current user's examples
  };

  void count_item();
  void count_value();
  Error fault(const std::string& problem, const char* hint) const;
  Error uneven() const;

  Values x_;
  Values y_;
  bool is_input_ = true;
  Names text_labels_;
  Names clients_;
  std::string file_;
  std::string user_;
  std::vector<int64_t> open_lists_;  // the items so far in each
};

}  // namespace covey
