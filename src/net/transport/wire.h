// Values as messages. Whatever is read from a message is checked, and a Refusal says what is wrong with it.
#pragma once

#include "covey.pb.h"
#include "net/refusal.h"
#include "net/terms.h"
#include "net/transport/chunks.h"

namespace covey::net {

constexpr int kLargestMessage = 4 << 20;

using WireTensors = google::protobuf::RepeatedPtrField<wire::Tensor>;

// Throws a Refusal that says "a message has" `what`.
void require_sound(bool holds, const char* what);

void to_wire(const std::vector<TensorInfo>& tensors, WireTensors& out);
std::vector<TensorInfo> from_wire(const WireTensors& tensors);

wire::Plan to_wire(const Plan& plan);
Plan from_wire(const wire::Plan& plan);

wire::Task to_wire(const Task& task);
Task from_wire(const wire::Task& task);

wire::Readiness to_wire(const SiteFacts& facts);
SiteFacts from_wire(const wire::Readiness& ready);

// The tensors of the second have their shapes, and no file yet.
wire::Result to_wire(const Answer& answer);
Answer from_wire(const wire::Result& result);

wire::Overview to_wire(const Overview& overview);
Overview from_wire(const wire::Overview& overview);

// Another machine's words, fit to show and to store.
std::string foreign_text(std::string_view text, size_t most_bytes = 1000);

}  // namespace covey::net
