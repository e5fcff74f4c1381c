#include "data/text/tokens.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "base/error.h"
#include "base/portable.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/utf8.h"
#include "data/gather.h"

namespace covey {
namespace {

using Words = std::vector<std::string>;

// In bytes. A longer run of letters is a key or an address, and stays unknown.
constexpr size_t kLongestWord = 64;

Words characters_of(const std::string& text) {
  Words characters;
  for (const char byte : text) {
    if (characters.empty() || starts_character(byte)) characters.emplace_back();
    characters.back() += byte;
  }
  return characters;
}

// Unless they are apart already, they are taken in lower case, and each mark of punctuation is a word.
Words words_of(const std::string& text, bool are_apart) {
  Words words;
  bool goes_on = false;
  for (const char byte : are_apart ? text : folded(text)) {
    const bool is_space = std::isspace(static_cast<unsigned char>(byte)) != 0;
    const bool is_mark = !are_apart && byte != '\'' && std::ispunct(static_cast<unsigned char>(byte)) != 0;
    if (!is_space && (is_mark || !goes_on)) words.emplace_back();
    if (!is_space) words.back() += byte;
    goes_on = !is_space && !is_mark;
  }
  return words;
}

// It must survive being written in a job file.
bool can_be_listed(const std::string& token) {
  return token == "\n" || token == "\t" || token == "\r" ||
         (token.size() <= kLongestWord && printable(token) == token);
}

class Tokenizer {
 public:
  Tokenizer(const Texts& texts, const TextRules& rules, bool counts_labels)
      : by_words_(rules.by_words), are_apart_(texts.has_words_apart), vocabulary_(rules.vocabulary) {
    if (vocabulary_.empty()) learn(texts, rules.most_tokens, counts_labels);
    for (const std::string& token : vocabulary_) ids_.emplace(token, static_cast<int>(ids_.size()) + 1);
  }

  const Words& vocabulary() const { return vocabulary_; }
  int unknown() const { return static_cast<int>(vocabulary_.size()) + 1; }
  int start() const { return unknown() + 1; }
  int end() const { return unknown() + 2; }

  std::vector<int> ids_of(const std::string& text) const {
    std::vector<int> ids;
    for (const std::string& token : tokens_of(text)) {
      const auto found = ids_.find(token);
      ids.push_back(found != ids_.end() ? found->second : unknown());
    }
    return ids;
  }

 private:
  Words tokens_of(const std::string& text) const {
    return by_words_ ? words_of(text, are_apart_) : characters_of(text);
  }

  void learn(const Texts& texts, int most, bool counts_labels) {
    std::unordered_map<std::string, int64_t> counts;
    for (size_t index = 0; index < texts.inputs.size(); ++index) {
      for (const std::string& token : tokens_of(texts.inputs[index])) ++counts[token];
      if (counts_labels) ++counts[texts.labels[index]];
    }
    std::vector<std::pair<int64_t, std::string>> ranked;
    for (const auto& [token, count] : counts) {
      if (can_be_listed(token)) ranked.emplace_back(-count, token);
    }
    std::ranges::sort(ranked);
    ranked.resize(std::min<size_t>(ranked.size(), most));
    for (auto& entry : ranked) vocabulary_.push_back(std::move(entry.second));
  }

  bool by_words_;
  bool are_apart_;
  Words vocabulary_;
  std::unordered_map<std::string, int> ids_;
};

// LEAF's Shakespeare: windows of one length, each with a label of one character.
bool labels_follow(const Texts& texts, const TextRules& rules) {
  const auto length = [](const std::string& text) { return std::ranges::count_if(text, starts_character); };
  return texts.may_label_next && !rules.by_words && !texts.labels.empty() &&
         std::ranges::all_of(texts.labels, [&](const std::string& label) { return length(label) == 1; }) &&
         std::ranges::all_of(
             texts.inputs, [&](const std::string& text) { return length(text) == length(texts.inputs[0]); });
}

Column column_of(const Words& labels, const std::string& origin) {
  Names names(origin);
  Column numbers{{origin, kFloat64, {std::ssize(labels)}, {}}};
  bool are_numbers = true;
  for (const std::string& label : labels) {
    names.add(label);
    const std::optional<double> number = parse_number(label);
    are_numbers = are_numbers && number;
    append(numbers, number.value_or(0));
  }
  const Column ids = names.as_ids();
  return ids.type.is_text() && are_numbers ? numbers : ids;
}

// Returns how many rows it makes. Characters go on in further rows, and words are cut off.
int64_t add_next_tokens(std::vector<int> ids, const Tokenizer& tokenizer, const TextRules& rules,
                        Split& split) {
  ids.insert(ids.begin(), tokenizer.start());
  ids.push_back(tokenizer.end());
  const int64_t span = rules.length + 1;
  // A last row of one token would have no label.
  const int64_t rows = rules.by_words ? 1 : ceil_div(std::ssize(ids) - 1, span);
  ids.resize(rows * span);
  for (int64_t place = 0; place < rows * span; ++place) {
    if (place % span != rules.length) append(split.x, static_cast<float>(ids[place]));
    if (place % span != 0) append<int32_t>(split.y, ids[place] == 0 ? rules.ignored : ids[place]);
  }
  return rows;
}

// Padded in front, since a label is predicted at the last position.
void add_whole_text(std::vector<int> ids, const TextRules& rules, bool keeps_end, Split& split) {
  if (!keeps_end) ids.resize(std::min<size_t>(ids.size(), rules.length));
  if (std::ssize(ids) < rules.length) ids.insert(ids.begin(), rules.length - ids.size(), 0);
  for (const int id : std::span(ids).last(rules.length)) append(split.x, static_cast<float>(id));
}

}  // namespace

Split to_tokens(Texts texts, const TextRules& rules, const std::string& origin) {
  for (const Words* list : {&texts.labels, &texts.clients}) {
    if (list->empty() || list->size() == texts.inputs.size()) continue;
    throw bad_input(fmt::format("{}: only some of the texts have a {}", origin,
                                list == &texts.labels ? "label" : "client"),
                    "give every file the same columns");
  }
  const bool follows = labels_follow(texts, rules);
  const Tokenizer tokenizer(texts, rules, follows);
  if (texts.inputs.empty() || tokenizer.vocabulary().empty())
    throw bad_input(origin + " has no text", "check that this is the file you meant");
  Split split{{origin, kFloat32, {}, {}},
              {{origin, {ElementType::Kind::Signed, 4}, {}, {}}},
              std::nullopt,
              std::move(texts.reading)};
  Names clients(origin);
  int64_t count = 0;
  for (size_t index = 0; index < texts.inputs.size(); ++index) {
    std::vector<int> ids = tokenizer.ids_of(texts.inputs[index]);
    int64_t rows = 1;
    if (texts.labels.empty()) {
      rows = add_next_tokens(std::move(ids), tokenizer, rules, split);
    } else {
      add_whole_text(std::move(ids), rules, follows, split);
    }
    if (follows) append<int32_t>(split.y, tokenizer.ids_of(texts.labels[index]).at(0));
    if (!texts.clients.empty()) clients.add(texts.clients[index], rows);
    count += rows;
  }
  split.x.shape = {count, rules.length};
  split.y.shape = texts.labels.empty() ? split.x.shape : Shape{count};
  if (!texts.labels.empty() && !follows) split.y = column_of(texts.labels, "the labels of " + origin);
  if (clients.size() > 0) split.client = clients.as_ids();
  split.reading.vocabulary = tokenizer.vocabulary();
  split.labels_are_tokens = texts.labels.empty() || follows;
  return split;
}

}  // namespace covey
