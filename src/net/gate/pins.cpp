#include "net/gate/pins.h"

#include "base/error.h"
#include "base/text.h"

namespace covey::net {

Pins::Pins(const Path& identity)
    : journal_(identity / "pins.jsonl", [this](std::string_view line) {
        const Json entry = parse_journal_line(line, journal_.path());
        pinned_.merge(entry.value("pinned", KeyDigests()));
        pinned_.erase(entry.value("forgotten", ""));
      }) {}

const KeyDigests& Pins::all() {
  journal_.catch_up();
  return pinned_;
}

KeyDigests Pins::meet(const KeyDigests& peers) {
  KeyDigests fresh;
  journal_.append([&]() -> std::optional<std::string> {
    for (const auto& [name, digest] : peers) {
      if (!pinned_.contains(name)) {
        fresh[name] = digest;
      } else if (pinned_.at(name) != digest) {
        throw bad_input(
            fmt::format("the key of {} is not the one that it has pinned", in_quotes(name)),
            fmt::format("ask that site's operator whether its key was replaced; if so, run `covey pins "
                        "--identity DIR --forget {}` at each other site",
                        shell_word(name)));
      }
    }
    return fresh.empty() ? std::nullopt : std::optional(journal_line({{"pinned", fresh}}));
  });
  return fresh;
}

void Pins::forget(const std::string& name) {
  journal_.append([&] {
    if (pinned_.contains(name)) return journal_line({{"forgotten", name}});
    throw bad_input(fmt::format("--forget: no key of {} is pinned", in_quotes(name)),
                    "run `covey pins` without it, to see the names");
  });
}

}  // namespace covey::net
