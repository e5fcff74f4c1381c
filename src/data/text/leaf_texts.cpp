// Each user is dropped from the tree once read, so a file takes little more memory than its texts.
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/text/texts.h"

namespace covey {
namespace {

using nlohmann::json;

// Of a tweet's fields: its id, date, query, user and text.
constexpr size_t kTweetText = 4;

// Reddit's comments come cut into rows of tokens, with marks that Covey adds again.
std::string comment_of(const json& rows) {
  std::vector<std::string> words;
  for (const json& row : rows) {
    for (const json& token : row) words.push_back(token.get<std::string>());
  }
  std::erase_if(
      words, [](const std::string& word) { return word == "<BOS>" || word == "<EOS>" || word == "<PAD>"; });
  return join(words, " ");
}

void add_user(const std::string& user, const json& data, Texts& texts) {
  const json& inputs = data.at("x");
  for (size_t index = 0; index < inputs.size(); ++index) {
    const json& input = inputs.at(index);
    const bool is_comment = input.is_array() && input.at(0).is_array();
    texts.inputs.push_back(is_comment ? comment_of(input)
                                      : (input.is_array() ? input.at(kTweetText) : input).get<std::string>());
    texts.clients.push_back(user);
    texts.has_words_apart = is_comment;
    if (is_comment) continue;
    const json& label = data.at("y").at(index);
    texts.labels.push_back(label.is_number() ? label.dump() : label.get<std::string>());
  }
}

}  // namespace

Texts read_leaf_texts(const FileSet& files, const SplitSource& /*source*/) {
  constexpr int kUserDepth = 2;
  Texts texts;
  texts.may_label_next = true;
  for (const Path& path : files.paths) {
    require_readable(path);
    std::string section;
    std::string user;
    const auto take = [&](int depth, json::parse_event_t event, const json& part) {
      if (depth > 16)
        throw bad_input(printable(path.string()) + " is nested more than 16 levels deep",
                        "check that it is a LEAF file");
      if (event == json::parse_event_t::key && depth <= kUserDepth)
        (depth == 1 ? section : user) = normalised(part.get<std::string>());
      if (event != json::parse_event_t::object_end || depth != kUserDepth || section != "user_data")
        return true;
      add_user(user, part, texts);
      return false;
    };
    try {
      std::ifstream stream(path, std::ios::binary);
      if (!json::parse(stream, take).contains("user_data"))
        throw bad_input(printable(path.string()) + " is not a LEAF file: it has no users' data",
                        "a LEAF file maps 'user_data' to each user's lists 'x' and 'y'");
    } catch (const json::exception& problem) {
      const std::string_view what = problem.what();
      throw bad_input(fmt::format("{} is not a LEAF file of texts{}: {}", printable(path.string()),
                                  user.empty() ? "" : ", at the user " + in_quotes(user),
                                  printable(what.substr(what.find(']') + 2, 200))),
                      "each item of 'x' must be a text, a tweet's five fields, or rows of words; for "
                      "numbers, remove data.text");
    }
  }
  return texts;
}

}  // namespace covey
