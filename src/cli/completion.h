// Shell completion. A shell's script only asks the executable, so the two cannot fall out of step.
// Like command_line.h, this is part of main.cpp's unit.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <span>

namespace covey {

constexpr std::string_view kCompleteWord = "--complete";

// Made from deploy/completion by the build.
inline const std::map<std::string, std::string_view>& completion_scripts() {
  static const std::map<std::string, std::string_view> scripts{
#include "completions.inc"
  };
  return scripts;
}

inline void add_completion(CLI::App& app, std::string& shell) {
  CLI::App& command =
      *app.add_subcommand("completion", "Print the script that completes commands in a shell");
  command.add_option("SHELL", shell)->required()->type_name("")->check(CLI::IsMember(completion_scripts()));
  command.callback([&shell] { fmt::print("{}", completion_scripts().at(shell)); });
}

// The parser shows a choice among words as {a,b,c}.
inline std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t start = type.find('{');
  if (start == std::string::npos) return {};
  return CLI::detail::split(type.substr(start + 1, type.find('}') - start - 1), ',');
}

// The last word is the one being typed. With nothing printed, the shell offers files.
inline void print_completions(const CLI::App& app, std::span<const std::string> words) {
  if (words.empty()) return;
  const CLI::App* command = &app;
  const CLI::Option* awaiting_value = nullptr;
  for (const std::string& word : words.first(words.size() - 1)) {
    if (word == "--") return;
    // bash makes three words of --flag=value.
    if (word == "=") continue;
    const auto named =
        command->get_subcommands([&](const CLI::App* each) { return each->get_name() == word; });
    if (!named.empty()) command = named.front();
    const CLI::Option* option = word.starts_with('-') ? command->get_option_no_throw(word) : nullptr;
    awaiting_value = option != nullptr && option->get_expected_min() > 0 ? option : nullptr;
  }
  std::vector<std::string> candidates;
  const std::string typed = words.back() == "=" ? "" : words.back();
  const std::string flag = typed.starts_with("--") ? typed.substr(0, typed.find('=')) : typed;
  if (awaiting_value != nullptr) {
    candidates = choices_of(*awaiting_value);
  } else if (const CLI::Option* given = flag != typed ? command->get_option_no_throw(flag) : nullptr) {
    for (const std::string& choice : choices_of(*given))
      candidates.push_back(fmt::format("{}={}", flag, choice));
  } else {
    for (const CLI::App* each : command->get_subcommands({})) candidates.push_back(each->get_name());
    for (const CLI::Option* option : command->get_options()) {
      if (option->get_positional()) std::ranges::copy(choices_of(*option), std::back_inserter(candidates));
      if (!typed.starts_with('-') || option->get_group().empty()) continue;
      for (const std::string& name : option->get_lnames()) candidates.push_back("--" + name);
    }
  }
  for (const std::string& candidate : candidates) {
    if (candidate.starts_with(typed)) fmt::print("{}\n", candidate);
  }
}

}  // namespace covey
