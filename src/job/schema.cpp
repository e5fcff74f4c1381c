#include "job/schema.h"

#include "base/json.h"
#include "base/text.h"

namespace covey {
namespace {

using Schema = nlohmann::ordered_json;

Schema of_types(const Words& types) {
  return {{"type", types}};
}

Schema any_of(const std::vector<Schema>& schemas) {
  return schemas.empty() ? Schema::object() : schemas.size() == 1 ? schemas[0] : Schema{{"anyOf", schemas}};
}

// A key with no value takes its default.
Schema or_null(Schema schema) {
  Schema& first = schema.contains("anyOf") ? schema["anyOf"][0] : schema;
  if (first.contains("type")) first["type"].push_back("null");
  if (first.contains("enum")) first["enum"].push_back(nullptr);
  return schema;
}

Schema number_schema(const Range& range) {
  Schema schema = of_types({"number"});
  schema[range.low_excluded ? "exclusiveMinimum" : "minimum"] = range.low;
  schema[range.high_excluded ? "exclusiveMaximum" : "maximum"] = range.high;
  return schema;
}

// YAML reads 2024 as a number and `true` as a truth value, and Covey takes either as a word.
Schema text_schema(const std::string& pattern) {
  if (pattern.empty()) return of_types({"string", "number", "boolean"});
  Schema schema = of_types({"string"});
  schema["pattern"] = pattern;
  return schema;
}

Schema default_as_json(const Document& value) {
  if (value.kind == Document::Kind::Scalar) {
    if (value.reads_as_text()) return value.text;
    return Schema::parse(value.text);
  }
  Schema all = value.kind == Document::Kind::List ? Schema::array() : Schema::object();
  for (const Document& child : value.children) {
    (all.is_array() ? all.emplace_back() : all[child.key]) = default_as_json(child);
  }
  return all;
}

class SchemaWriter {
 public:
  explicit SchemaWriter(const KeyChoices& choices) : choices_(choices) {}

  Schema file(const std::string& title, const JobKeys& keys) const {
    Schema schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", title}};
    schema.update(section(keys, ""));
    schema["patternProperties"]["^x-"] = {{"description", "Ignored. It may hold what aliases refer to."}};
    return schema;
  }

 private:
  Schema section(const JobKeys& keys, const std::string& prefix) const {
    Schema schema = of_types({"object"});
    schema["properties"] = Schema::object();
    for (const JobKey& key : keys) {
      Schema& property = schema["properties"][key.name] = {{"description", key.help}};
      const Schema value = of_type(key.type, prefix + key.name);
      property.update(key.fallback.is_required ? value : or_null(value));
      if (key.fallback.value.kind != Document::Kind::Null)
        property["default"] = default_as_json(key.fallback.value);
      if (key.fallback.is_required) schema["required"].push_back(key.name);
    }
    schema["additionalProperties"] = false;
    return schema;
  }

  Schema of_type(const ValueType& type, const std::string& path) const {
    std::vector<Schema> forms;
    for (const ValueForm& form : type) {
      forms.push_back(of_form(form, path));
      if (form.kind != JobKey::Form::Selection) continue;
      for (const KeyChoice& choice : choices_.at(path)) forms.push_back(with_parameters(choice, path));
      // A user's class, alone or with whatever its constructor takes.
      const Schema own{{"description", "A class of your own, as FILE.py:CLASS."},
                       {"type", "string"},
                       {"pattern", "\\.py:.+"}};
      forms.push_back(own);
      forms.push_back({{"type", "object"}, {"properties", {{"name", own}}}, {"required", {"name"}}});
    }
    return any_of(forms);
  }

  Schema of_form(const ValueForm& form, const std::string& path) const {
    Schema schema;
    switch (form.kind) {
      case JobKey::Form::Text:
        return text_schema(form.pattern);
      case JobKey::Form::Choice:
      case JobKey::Form::Selection:
        return {{"enum", form.choices.empty() ? supplied_names(path) : form.choices}};
      case JobKey::Form::Boolean:
        return of_types({"boolean"});
      case JobKey::Form::Number:
        return number_schema(form.range);
      case JobKey::Form::Section:
        return section(form.keys, path + ".");
      case JobKey::Form::Integer:
        schema = of_types({"integer"});
        schema["minimum"] = form.least;
        schema["maximum"] = form.most;
        break;
      case JobKey::Form::List:
        schema = of_types({"array"});
        schema["items"] = of_type(form.items, path);
        schema["minItems"] = form.least;
        if (form.most < kLargestCount) schema["maxItems"] = form.most;
        break;
      case JobKey::Form::Map:
        schema = of_types({"object"});
        schema["additionalProperties"] = or_null(of_type(form.items, path));
        break;
    }
    return schema;
  }

  Words supplied_names(const std::string& path) const {
    Words names;
    for (const KeyChoice& choice : choices_.at(path)) names.push_back(choice.name);
    return names;
  }

  Schema with_parameters(const KeyChoice& choice, const std::string& path) const {
    JobKeys keys{{"name", key_table::one_of({choice.name}), key_table::required(), choice.help}};
    keys.insert(keys.end(), choice.keys.begin(), choice.keys.end());
    return section(keys, path + ".");
  }

  const KeyChoices& choices_;
};

}  // namespace

std::string job_schema(const JobKeys& keys, const KeyChoices& choices) {
  Schema schema = SchemaWriter(choices).file("Covey job", keys);
  // With no value it would mean no privacy, so the parser refuses that.
  if (find_key(keys, "privacy") != nullptr) schema["properties"]["privacy"]["type"] = Words{"object"};
  return json_text(schema, 2);
}

std::string site_schema(const JobKeys& keys) {
  return json_text(SchemaWriter({}).file("Covey site", keys), 2);
}

}  // namespace covey
