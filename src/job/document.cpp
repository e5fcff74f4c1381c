#include "job/document.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {
namespace {

using Kind = Document::Kind;

constexpr int kDeepest = 16;

// A run's job holds several numbers for each of a table's columns, of which there may be a million.
constexpr int64_t kLargestDocument = 64 * kMiB;

// What aliases may add to a document.
constexpr int64_t kSpareValues = 100000;
constexpr int64_t kSpareLetters = 4 * kMiB;

// Undoes what editors and web pages do to YAML: old line ends, a code block's fence, and tabs or no-break
// spaces where only spaces count. Lines keep their numbers.
std::string as_typed(std::string text) {
  // yaml-cpp reads UTF-16 itself.
  if (text.find('\0') != std::string::npos) return text;
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::vector<std::string> lines = split(text, '\n');
  const bool indents_with_spaces =
      std::ranges::any_of(lines, [](const std::string& line) { return line.starts_with(' '); });
  constexpr std::string_view kNoBreak = "\u00a0";
  for (std::string& line : lines) {
    if (line.starts_with("```")) line.clear();
    size_t at = 0;
    for (; at < line.size(); ++at) {
      if (line.compare(at, kNoBreak.size(), kNoBreak) == 0) line.replace(at, kNoBreak.size(), " ");
      // Beside spaces, a tab's width would be a guess.
      if (line[at] == '\t' && !indents_with_spaces) line[at] = ' ';
      if (line[at] != ' ') break;
    }
    at = line.find(':');
    if (at != std::string::npos && line.compare(at + 1, kNoBreak.size(), kNoBreak) == 0)
      line.replace(at + 1, kNoBreak.size(), " ");
  }
  return join(lines, "\n");
}

// Not YAML::LoadAll, which never returns on some malformed text.
bool has_second_document(const std::string& text) {
  struct Ignore final : YAML::EventHandler {
    using Mark = const YAML::Mark&;
    using Text = const std::string&;
    using Style = YAML::EmitterStyle::value;
    void OnDocumentStart(Mark /*mark*/) override {}
    void OnDocumentEnd() override {}
    void OnNull(Mark /*mark*/, YAML::anchor_t /*anchor*/) override {}
    void OnAlias(Mark /*mark*/, YAML::anchor_t /*anchor*/) override {}
    void OnScalar(Mark /*mark*/, Text /*tag*/, YAML::anchor_t /*anchor*/, Text /*value*/) override {}
    void OnSequenceStart(Mark /*mark*/, Text /*tag*/, YAML::anchor_t /*anchor*/, Style /*style*/) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(Mark /*mark*/, Text /*tag*/, YAML::anchor_t /*anchor*/, Style /*style*/) override {}
    void OnMapEnd() override {}
  } ignore;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  parser.HandleNextDocument(ignore);
  return parser.HandleNextDocument(ignore);
}

// Counts values as it copies them, since a few aliases can stand for billions.
class Converter {
 public:
  Converter(std::string source, bool numbered_lines)
      : source_(std::move(source)), numbered_lines_(numbered_lines) {}

  Document parse(const std::string& text) {
    values_ = letters_ = -std::ssize(text);
    try {
      if (has_second_document(text)) {
        throw bad_input(fmt::format("{}: expected one YAML document, found more text after it", source_),
                        "remove any '---' line or stray ',' between them");
      }
      return convert(YAML::Load(text), YAML::Mark(), 0);
    } catch (const YAML::Exception& problem) {
      // yaml-cpp words its own limit on nesting as "bad file".
      if (problem.msg == YAML::ErrorMsg::BAD_FILE) throw too_deep(problem.mark);
      if (const size_t tab = text.find("\n\t"); tab != std::string::npos) {
        YAML::Mark mark;
        mark.line =
            static_cast<int>(std::count(text.begin(), text.begin() + static_cast<ptrdiff_t>(tab), '\n')) + 1;
        throw bad_input(
            fmt::format("{}: this line is indented with a tab, and others with spaces", origin(mark)),
            "replace the tab with spaces");
      }
      throw bad_input(fmt::format("{}: not valid YAML: {}", origin(problem.mark), problem.msg),
                      "check the indentation (spaces, not tabs), brackets and quotes there");
    }
  }

 private:
  std::string origin(const YAML::Mark& mark) const {
    return numbered_lines_ ? fmt::format("{}:{}", source_, std::max(mark.line, 0) + 1) : source_;
  }

  Error too_deep(const YAML::Mark& mark) const {
    return bad_input(fmt::format("{}: nested more than {} levels deep", origin(mark), kDeepest),
                     "a job needs only a few levels; check that this is the file you meant");
  }

  Document convert(const YAML::Node& node, const YAML::Mark& mark, int depth) {
    if (depth > kDeepest) throw too_deep(mark);
    if (++values_ > kSpareValues ||
        (node.IsScalar() && (letters_ += std::ssize(node.Scalar())) > kSpareLetters)) {
      throw bad_input(
          fmt::format("{}: its aliases add more than {} values or 4 MiB of text", source_, kSpareValues),
          "check that this is the file you meant");
    }
    Document result;
    result.origin = origin(mark);
    if (node.IsScalar()) {
      result.kind = Kind::Scalar;
      result.text = node.Scalar();
      result.is_quoted = node.Tag() == "!";
    } else if (node.IsSequence()) {
      result.kind = Kind::List;
      for (const YAML::Node& item : node) result.children.push_back(convert(item, item.Mark(), depth + 1));
    } else if (node.IsMap()) {
      result.kind = Kind::Map;
      std::set<std::string> keys;
      for (const auto& entry : node) {
        Document& child = result.children.emplace_back(convert(entry.second, entry.first.Mark(), depth + 1));
        child.key = convert(entry.first, entry.first.Mark(), depth + 1).text;
        if (!keys.insert(child.key).second) {
          throw bad_input(fmt::format("{}: the key {} is given twice", child.origin, in_quotes(child.key)),
                          "keep one of them");
        }
      }
      merge_shared_keys(result, keys);
    }
    return result;
  }

  // YAML's `<<` brings in the keys of other maps. The map's own come first, and then those of earlier maps.
  static void merge_shared_keys(Document& map, std::set<std::string>& keys) {
    if (!keys.contains("<<")) return;
    const Document shared = *map.find("<<");
    map.erase("<<");
    for (const Document& other : shared.kind == Kind::List ? shared.children : std::vector{shared}) {
      if (other.kind != Kind::Map) {
        throw bad_input(fmt::format("{}: expected a map after <<", shared.origin),
                        "write <<: *NAME, after a map marked &NAME");
      }
      std::ranges::copy_if(other.children, std::back_inserter(map.children),
                           [&](const Document& child) { return keys.insert(child.key).second; });
    }
  }

  std::string source_;
  bool numbered_lines_;
  int64_t values_ = 0;
  int64_t letters_ = 0;
};

void emit(YAML::Emitter& out, const Document& document) {
  if (document.kind == Kind::Null) {
    out << YAML::Null;
  } else if (document.kind == Kind::Scalar) {
    if (document.is_quoted && !document.reads_as_text()) out << YAML::DoubleQuoted;
    out << document.text;
  } else if (document.kind == Kind::List) {
    out << YAML::Flow << YAML::BeginSeq;
    for (const Document& item : document.children) emit(out, item);
    out << YAML::EndSeq;
  } else {
    out << YAML::BeginMap;
    for (const Document& child : document.children) emit(out << YAML::Key << child.key << YAML::Value, child);
    out << YAML::EndMap;
  }
}

}  // namespace

Document Document::scalar(std::string text) {
  Document result;
  result.kind = Kind::Scalar;
  result.text = std::move(text);
  return result;
}

Document Document::map() {
  Document result;
  result.kind = Kind::Map;
  return result;
}

Document Document::list(const std::vector<std::string>& items) {
  Document result;
  result.kind = Kind::List;
  for (const std::string& item : items) result.children.push_back(scalar(item));
  return result;
}

const Document* Document::find(std::string_view child_key) const {
  const auto found = std::ranges::find(children, child_key, &Document::key);
  return kind != Kind::Map || found == children.end() ? nullptr : &*found;
}

void Document::set(std::string_view path, Document value) {
  if (kind != Kind::Map) children.clear();
  kind = Kind::Map;
  const size_t dot = path.find('.');
  const std::string name(path.substr(0, dot));
  const auto found = std::ranges::find(children, name, &Document::key);
  const bool is_new = found == children.end();
  Document& child = is_new ? children.emplace_back() : *found;
  if (dot == std::string_view::npos) {
    child = std::move(value);
  } else {
    if (is_new) child.origin = value.origin;
    child.set(path.substr(dot + 1), std::move(value));
  }
  child.key = name;
}

void Document::erase(std::string_view child_key) {
  std::erase_if(children, [&](const Document& child) { return child.key == child_key; });
}

bool Document::reads_as_text() const {
  return !parse_number(text) && lower_case(text) != "true" && lower_case(text) != "false";
}

std::string Document::to_yaml() const {
  YAML::Emitter out;
  emit(out, *this);
  return out.c_str();
}

std::map<std::string, std::string> Document::flattened() const {
  std::map<std::string, std::string> leaves;
  for (const Document& child : children) {
    if (child.kind != Kind::Map) {
      leaves[child.key] = child.to_yaml();
      continue;
    }
    for (const auto& [path, value] : child.flattened()) leaves[child.key + "." + path] = value;
  }
  return leaves;
}

Document read_document(const Path& path) {
  Document document = Converter(path.string(), true).parse(as_typed(read_file(path, kLargestDocument)));
  // As in Docker Compose, these only hold what aliases refer to.
  std::erase_if(document.children, [](const Document& entry) { return entry.key.starts_with("x-"); });
  return document;
}

Document parse_document(const std::string& text, const std::string& origin) {
  return Converter(origin, false).parse(text);
}

void apply_override(Document& document, const std::string& assignment, const std::string& flag) {
  const size_t equals = assignment.find('=');
  const std::string path = assignment.substr(0, equals);
  const std::vector<std::string> keys = split(path, '.');
  if (equals == std::string::npos || keys.size() > kDeepest || std::ranges::find(keys, "") != keys.end()) {
    throw bad_input(fmt::format("{}: expected key.path=value, found {}", flag, in_quotes(assignment)),
                    fmt::format("write, for example, {} local.lr=0.05", flag));
  }
  document.set(path, Converter(flag, false).parse(assignment.substr(equals + 1)));
}

}  // namespace covey
