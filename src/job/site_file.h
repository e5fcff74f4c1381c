// A site's own file, and how it joins a federation's job to make the job that the site trains.
#pragma once

#include "base/error.h"
#include "job/job.h"
#include "job/site_policy.h"

namespace covey {

constexpr double kLeastWeight = 1e-6;
constexpr double kMostWeight = 1e6;

struct SiteFile {
  Path file;
  Document document;
  std::string device;
  bool has_program = false;
  std::optional<double> weight = {};  // in a swarm
  SitePolicy allow = {};
  std::vector<Path> keys = {};  // the private keys that the site was started with
};

// Throws bad input for all that can be told without the job.
SiteFile parse_site_file(const Document& document, const Path& file);

// The `data` section of a file that need hold nothing else.
DataSpec parse_site_data(const Document& document, const Path& file);

// What sites are told of a job: settings, and never a command or a path.
Document settings_for_sites(const Job& job);

// A site's place in a job.
struct Membership {
  std::string name;
  int index = 0;
  int clients = 1;
};

// The site's file disagrees with the job. The summary holds nothing of the site's data or paths.
class Misfit : public Error {
 public:
  Misfit(const Error& error, std::string summary, bool is_lasting = false)
      : Error(error), summary_(std::move(summary)), is_lasting_(is_lasting) {}

  const std::string& summary() const { return summary_; }

  // Whether the site has left the job for good, so that no round should wait for it.
  bool is_lasting() const { return is_lasting_; }

 private:
  std::string summary_;
  bool is_lasting_;
};

// `settings` are not trusted: any key that `settings_for_sites` would not give is refused. `graph` is the
// job's exported model, or empty for a built-in.
Job job_at_site(const SiteFile& site, const Document& settings, const Membership& membership,
                const Path& graph, const Catalogue& catalogue);

}  // namespace covey
