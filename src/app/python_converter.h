// Runs python/covey_data in the user's Python.
#pragma once

#include <map>
#include <nlohmann/json.hpp>

#include "base/process.h"
#include "data/source.h"

namespace covey {

class PythonConverter final : public Converter {
 public:
  // Its result is cached until a file that it read, or a variable that it asked for, has changed.
  Path call_function(const Path& named, const std::string& role, const std::string& split) override;

  Path read_tables(const std::vector<Path>& files, const std::string& role,
                   const std::string& sheet) override;
  Path read_volumes(const std::vector<std::vector<Path>>& images, const std::vector<Path>& masks) override;

 private:
  Path convert(const nlohmann::json& request, const Path& out = {});

  std::optional<TemporaryFolder> work_;
  std::map<Path, std::unique_ptr<File>> held_;  // so that no other process replaces what is being read
};

}  // namespace covey
