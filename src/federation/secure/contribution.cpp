#include "federation/secure/contribution.h"

#include <cmath>

#include "federation/algorithm.h"
#include "federation/differences.h"
#include "federation/privacy/secret_draws.h"
#include "federation/screening.h"

namespace covey {
namespace {

// One weight's noise is beyond this many deviations with a chance of 1e-23.
constexpr double kNoiseReach = 10;

// For the reply stages, which may ask a masked site for no more than its norm.
class OwnUpdate final : public Updates {
 public:
  OwnUpdate(const ClientReport& report, double norm) : report_(report), norm_(norm) {}

  std::span<const ClientReport> reports() const override { return {&report_, 1}; }
  double norm(int /*index*/) override { return norm_; }

 private:
  const ClientReport& report_;
  double norm_;
};

// Zeros, unless there is a list of that name and size.
template <class Lists>
auto list_for(const Lists& lists, const SummandField& field) {
  const auto found = lists.find(field.name);
  return found != lists.end() && std::ssize(found->second) == field.size
             ? found->second
             : typename Lists::mapped_type(field.size);
}

}  // namespace

std::vector<SummandField> fields_of(const Summands& summands) {
  std::vector<SummandField> fields;
  fields.reserve(summands.reals.size() + summands.counts.size());
  for (const auto& [name, list] : summands.reals)
    fields.push_back({name, static_cast<int>(list.size()), false});
  for (const auto& [name, list] : summands.counts)
    fields.push_back({name, static_cast<int>(list.size()), true});
  return fields;
}

int64_t wide_words_of(std::span<const SummandField> fields) {
  int64_t numbers = 1;
  for (const SummandField& field : fields) numbers += field.holds_counts ? 0 : field.size;
  return numbers * kWordsInWide;
}

int64_t head_words_of(std::span<const SummandField> fields) {
  int64_t words = wide_words_of(fields);
  for (const SummandField& field : fields) words += field.holds_counts ? field.size : 0;
  return words;
}

Summands summands_in(std::span<const uint32_t> sum, std::span<const SummandField> fields) {
  Summands summands;
  int64_t wide = 1;
  auto narrow = sum.begin() + wide_words_of(fields);
  for (const SummandField& field : fields) {
    if (field.holds_counts) {
      summands.counts[field.name].assign(narrow, narrow + field.size);
      narrow += field.size;
    }
    for (int place = 0; place < field.size && !field.holds_counts; ++place)
      summands.reals[field.name].push_back(wide_at(sum, wide++));
  }
  return summands;
}

void Contribution::assign(Summands summands) {
  *this = {};
  summands_ = std::move(summands);
}

std::string Contribution::assign(const Training& training, ClientReport report, const StoredTensors* update) {
  request_ = training.request;
  const std::string fault =
      update_.read(report.fault.empty() ? update : nullptr, training.model, training.tensors);
  if (report.fault.empty()) report.fault = fault;
  if (report.fault.empty() && report.examples == 0 && training.job.server.weight_by_examples)
    report.fault = "the update counts 0 examples";
  const std::unique_ptr<Algorithm> algorithm = make_algorithm(training.job);
  const ReplyPipeline pipeline(*algorithm);
  OwnUpdate own(report, update_.norm);
  const ClientReport staged = pipeline.process(request_, own).front();
  examples_ = staged.examples;
  is_scaled_ = staged.scale != 1;
  parts_.clear();
  for (size_t index = 0; index < update_.tensors.size(); ++index) {
    const UpdateFactor factor = factors_of({&staged, 1}).front();
    parts_.push_back({update_.tensors[index], training.statistics.contains(training.tensors[index])
                                                  ? factor.statistics
                                                  : factor.parameters});
  }
  for (int side = 0; side < pipeline.traits().side_sums; ++side) {
    for (const FlatUpdate::Span& tensor : update_.tensors)
      parts_.push_back({tensor, staged.factor != 0 ? staged.side_factors.at(side) : 0});
  }
  summands_ = {};
  if (!training.job.privacy) {
    put_totals(staged, summands_);
  } else if (request_.count_noise > 0) {
    put_addend(kWithinClip, staged.fault.empty() ? staged.addends.at(kWithinClip) : 0, summands_);
  }
  return staged.fault;
}

RoughSizes Contribution::sizes(int sites) const {
  // Under privacy they may not depend on the data.
  if (request_.update_clip > 0) {
    return {std::vector(parts_.size(),
                        request_.update_clip + kNoiseReach * request_.update_noise / std::sqrt(sites))};
  }
  RoughSizes own{{}, static_cast<double>(examples_), update_.norm};
  for (const Part& part : parts_) own.bounds.push_back(std::abs(part.factor) * part.tensor.peak);
  return own;
}

std::string Contribution::suspicion(const ServerSpec& server, const RoughSizes& sum) const {
  if (request_.update_clip > 0) return "";
  return suspect_sign(
      server, {rough_size(static_cast<double>(examples_)), rough_size(update_.norm), is_scaled_},
      {sum.examples, sum.norm}, [&] { return update_.model_norm; }, "about ");
}

void Contribution::for_each_piece(std::span<const SummandField> fields, const RoughSizes& sum, int sites,
                                  const std::function<void(std::span<uint32_t>)>& take) const {
  const SecretKey key = new_secret_key();
  const double noise_share = 1 / std::sqrt(sites);
  RingWords words;
  append_wide(words, 0);
  for (const SummandField& field : fields) {
    for (const double value : field.holds_counts ? std::vector<double>() : list_for(summands_.reals, field)) {
      const bool is_noised = request_.count_noise > 0 && summands_.reals.contains(field.name);
      append_wide(words, value + (is_noised ? noise_share * request_.count_noise *
                                                  draw_count_noise(key, int(words.size()))
                                            : 0));
    }
  }
  for (const SummandField& field : fields) {
    if (field.holds_counts) std::ranges::copy(list_for(summands_.counts, field), std::back_inserter(words));
  }
  take(words);
  std::vector<float> noised;
  for (int index = 0, piece = 0; index < part_count(); ++index) {
    const auto& [tensor, factor] = parts_[index];
    const double unit = unit_for(sum.bounds[index]);
    for (int64_t first = 0; first < tensor.count; first += kPieceElements) {
      const auto values = update_.of(tensor).subspan(first, std::min(kPieceElements, tensor.count - first));
      words.resize(values.size());
      if (request_.update_noise > 0) {
        noised.resize(values.size());
        draw_noise(noised, noise_share * request_.update_noise, key, piece++, 1);
        for (size_t at = 0; at < values.size(); ++at) noised[at] += static_cast<float>(factor) * values[at];
        to_words(noised, 1 / unit, words);
      } else {
        to_words(values, factor / unit, words);
      }
      take(words);
    }
  }
}

}  // namespace covey
