// One input column of a table: numbers, dates, or text that names categories.
#pragma once

#include <functional>

#include "base/error.h"
#include "data/source.h"
#include "data/spellings.h"
#include "data/table/cells.h"

namespace covey {

class FeatureColumn {
 public:
  // A cell's place, as "a.csv:7".
  using Place = std::function<std::string()>;

  // `categories` are null unless the job or the training data has settled them.
  FeatureColumn(std::string name, const std::vector<std::string>* categories, bool may_find_categories);

  // Each table's cells are first shown, from its top, for as long as the column wants to look.
  void begin_table(NumberStyle style, const std::string& date_order);
  bool wants_look() const {
    return kind_ == Kind::Unknown || (kind_ == Kind::Date && !is_day_first_) ||
           (kind_ == Kind::Text && holds_only_flags_);
  }
  void look_at(const std::string& cell);

  bool lacks(const std::string& cell) const;

  // NaN where it lacks one. Text gives a code, which `decode` turns into a value.
  float value_of(const std::string& cell, const Place& place);

  bool holds_text() const { return kind_ == Kind::Text; }
  bool holds_dates() const { return kind_ == Kind::Date; }

  // For text, once all is read: settles the categories, and returns each code's category, which is -1 if it
  // is none of them. If the column turns out to hold flags, there are no categories, and these are its
  // values.
  std::vector<float> decode(bool is_training);
  const std::vector<std::string>& categories() const { return categories_; }

 private:
  enum class Kind { Unknown, Number, Date, Text };

  struct Word {
    std::string text;
    std::string first_place;
    int64_t count = 0;
  };

  Error fault(const std::string& place, const std::string& problem, const std::string& hint) const;
  float number_of(const std::string& cell, const Place& place) const;
  float date_of(const std::string& cell, const Place& place) const;
  void find_categories();

  std::string name_;
  Kind kind_;
  bool holds_only_flags_;  // of text, so far
  bool may_find_categories_;
  std::string placeholder_;          // such as None
  std::string earlier_placeholder_;  // one that an earlier table has taken for no value
  std::vector<std::string> categories_;
  std::map<std::string, size_t> codes_;
  std::vector<Word> words_;  // by code

  // Of the table being read.
  NumberStyle style_;
  std::optional<bool> is_day_first_;
};

}  // namespace covey
