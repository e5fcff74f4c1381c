// Runs python/covey_data in the user's Python.
#pragma once

#include <map>
#include <nlohmann/json.hpp>

#include "base/process.h"
#include "data/source.h"
#include "job/data_spec.h"

namespace covey {

class PythonConverter final : public Converter {
 public:
  explicit PythonConverter(const DataSpec& spec) : spec_(spec) {}

  // Its result is cached until a file that it read, or a variable that it asked for, has changed.
  Path call_function(const Path& named, const std::string& role, const std::string& split) override;

  Path read_tables(const std::vector<Path>& files, const std::string& role,
                   const std::string& sheet) override;
  Path read_volumes(const std::vector<std::vector<Path>>& images, const std::vector<Path>& masks) override;

 private:
  Path result_of(const Path& named);
  Path convert(const nlohmann::json& request, const Path& out = {});

  const DataSpec& spec_;
  std::optional<TemporaryFolder> work_;
  std::optional<TemporaryFolder> uncached_;
  std::map<Path, Path> results_;             // by function
  std::vector<std::unique_ptr<File>> held_;  // so that no other process replaces what is being read
};

}  // namespace covey
