#include "app/sites/update_encoder.h"

#include "federation/client_rule.h"

namespace covey {

void UpdateEncoder::encode(const net::Task& task, const StoredTensors& model, net::Answer& answer) {
  const UpdateEncoding& encoding = task.encoding;
  if (task.kind != net::Task::Kind::Train || encoding.is_plain() || !answer.report.fault.empty()) return;
  answer.report.fault =
      update_.read(&answer.stored, {model.descriptor, without_sent_state(model.tensors)}, encoding.names());
  if (!answer.report.fault.empty()) return;
  std::vector<float> residual;
  if (const std::optional<Tensors> kept = encoding.compression.top > 0
                                              ? residuals_.load_if_any(task.round - 1, task.standing)
                                              : std::nullopt) {
    const std::span<const float> values = kept->floats(kept->at("residual"));
    residual.assign(values.begin(), values.end());
  }
  const Tensors sent = encode_update(encoding, update_, residual);
  if (encoding.compression.top > 0) {
    Tensors left;
    std::ranges::copy(residual, left.add_floats("residual", {std::ssize(residual)}).begin());
    residuals_.save(left, task.round);
  }
  if (!file_) file_ = memory_file("covey-encoded");
  answer.stored = store(sent, file_.get());
}

}  // namespace covey
