// {"users": [...], "num_samples": [...], "user_data": {USER: {"x": [...], "y": [...]}}}, read as a stream:
// a tree of FEMNIST's numbers would take several times the memory of the data.
#include <stdio_ext.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/folders.h"
#include "data/formats/formats.h"
#include "data/formats/leaf_examples.h"

namespace covey {
namespace {

using Json = nlohmann::json;

constexpr int kDeepest = 16;
constexpr int kUserDepth = 2;   // inside user_data
constexpr int kFieldDepth = 3;  // inside one user's map
constexpr const char* kFormHint = "a LEAF file maps 'user_data' to each user's lists 'x' and 'y'";

class Parser final : public nlohmann::json_sax<Json> {
 public:
  Parser(std::string file, FILE* stream, LeafExamples& examples)
      : file_(std::move(file)), stream_(stream), examples_(examples) {}

  bool null() override { return other("null"); }
  bool binary(binary_t& /*value*/) override { return other("binary data"); }
  bool boolean(bool value) override { return number(value ? 1 : 0); }
  bool number_integer(int64_t value) override { return number(static_cast<double>(value)); }
  bool number_unsigned(uint64_t value) override { return number(static_cast<double>(value)); }
  bool number_float(double value, const std::string& /*text*/) override { return number(value); }

  bool string(std::string& text) override {
    if (in_list()) {
      const std::optional<double> value = field_ == "x" ? parse_number(text) : std::nullopt;
      value ? examples_.add_number(*value) : examples_.add_text(text);
    } else if (depth_ == 2 && section_ == "users") {
      users_.push_back(normalised(text));
    }
    return true;
  }

  bool key(std::string& name) override {
    if (depth_ == 1) section_ = name;
    if (!in_user_data()) return true;
    if (depth_ == kUserDepth) user_ = normalised(name);
    if (depth_ == kFieldDepth) field_ = name;
    return true;
  }

  bool start_object(size_t /*size*/) override {
    other("a map");
    if (in_user_data() && depth_ == kUserDepth) examples_.begin_user(file_, user_);
    return descend();
  }

  bool end_object() override {
    if (--depth_ == kUserDepth && in_user_data()) {
      sizes_[user_] += examples_.end_user();
      field_.clear();
    }
    return true;
  }

  bool start_array(size_t /*size*/) override {
    if (depth_ == 0 || (in_user_data() && depth_ <= kUserDepth)) {
      throw bad_input(fmt::format("{} is not a LEAF file: it has a list in place of a map", file_),
                      kFormHint);
    }
    if (in_list()) examples_.open_list();
    if (in_field() && depth_ == kFieldDepth) examples_.begin_field(field_ == "x");
    return descend();
  }

  bool end_array() override {
    --depth_;
    if (in_list()) examples_.close_list();
    return true;
  }

  bool parse_error(size_t position, const std::string& token, const Json::exception& problem) override {
    const std::string_view what = problem.what();
    if (what.find("unexpected end of input") != std::string_view::npos && depth_ == 0) {
      throw bad_input(fmt::format("{} is empty", file_), "copy or write the file again");
    }
    const std::string place = fmt::format(
        "at byte {}{}, near {}", position, in_field() ? ", in the data of " + in_quotes(user_) : "",
        in_quotes(token.substr(token.size() - std::min<size_t>(token.size(), 20))));
    if (std::feof(stream_) != 0) {
      throw bad_input(fmt::format("{} is damaged: it is cut short {}", file_, place),
                      "copy or write the file again");
    }
    if (token.ends_with('N') || token.ends_with('I')) {
      throw bad_input(fmt::format("{} has a NaN or an infinity {}", file_, place),
                      "remove such examples, or fill in their missing values");
    }
    const bool follows_comma = what.find("unexpected ']'") != std::string_view::npos ||
                               what.find("unexpected '}'") != std::string_view::npos;
    throw bad_input(fmt::format("{} is not valid JSON {}", file_, place),
                    follows_comma ? "remove any comma after the last item of a list or a map"
                                  : "write it with json.dump");
  }

  // Compares what was read with what the file says about itself.
  void finish() const {
    if (sizes_.empty()) {
      throw bad_input(fmt::format("{} is not a LEAF file: it has no users' data", file_), kFormHint);
    }
    for (size_t index = 0; index < users_.size(); ++index) {
      const auto found = sizes_.find(users_[index]);
      const int64_t size = found == sizes_.end() ? 0 : found->second;
      const bool is_stated = stated_sizes_.size() == users_.size();
      if (is_stated ? stated_sizes_[index] == static_cast<double>(size) : found != sizes_.end()) continue;
      throw bad_input(fmt::format("{}: the user {} has {} examples under 'user_data', but {}", file_,
                                  in_quotes(users_[index]), size,
                                  is_stated ? fmt::format("'num_samples' says {}", stated_sizes_[index])
                                            : "is listed under 'users'"),
                      "write the file again, with lists that agree");
    }
  }

 private:
  bool in_user_data() const { return section_ == std::string_view("user_data"); }
  bool in_field() const { return field_.size() == 1 && (field_[0] == 'x' || field_[0] == 'y'); }
  bool in_list() const { return depth_ > kFieldDepth && in_field(); }

  bool descend() {
    if (++depth_ <= kDeepest) return true;
    throw bad_input(
        fmt::format("{} is nested more than {} levels deep, under {}", file_, kDeepest, in_quotes(section_)),
        kFormHint);
  }

  bool number(double value) {
    if (in_list()) {
      examples_.add_number(value);
    } else if (depth_ == 2 && section_ == "num_samples") {
      stated_sizes_.push_back(value);
    }
    return true;
  }

  bool other(const char* what) const {
    if (!in_field()) return true;
    throw bad_input(fmt::format("{}: the user {} has {} in '{}', expected lists of numbers", file_,
                                in_quotes(user_), what, field_),
                    "remove such examples, or turn them into numbers");
  }

  std::string file_;
  FILE* stream_;
  LeafExamples& examples_;
  int depth_ = 0;
  std::string section_;
  std::string user_;
  std::string field_;
  std::vector<std::string> users_;
  std::vector<double> stated_sizes_;
  std::map<std::string, int64_t> sizes_;
};

}  // namespace

Split read_leaf(const FileSet& files, const SplitSource& source) {
  LeafExamples examples(printable(source.paths[0].string()));
  for (const Path& path : files.paths) {
    require_readable(path);
    const std::unique_ptr<FILE, int (*)(FILE*)> file(fopen(path.c_str(), "rbe"), fclose);
    if (!file) {
      throw bad_input(fmt::format("cannot open {}", printable(path.string())),
                      "check the disk, and try again");
    }
    // Otherwise each byte takes a lock.
    __fsetlocking(file.get(), FSETLOCKING_BYCALLER);
    // The fence of a code block comes with text that is copied from a page.
    const std::string start = start_of_file(path, 16);
    const bool is_fenced = start.starts_with("```");
    if (is_fenced) (void)std::fseek(file.get(), static_cast<long>(start.find('\n') + 1), SEEK_SET);
    Parser parser(printable(path.string()), file.get(), examples);
    Json::sax_parse(file.get(), &parser, Json::input_format_t::json, !is_fenced, true);
    parser.finish();
  }
  Split split = std::move(examples).finish();
  split.reading.files = std::ssize(files.paths);
  return split;
}

}  // namespace covey
