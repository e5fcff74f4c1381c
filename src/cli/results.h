// What commands print on standard output when they end.
#pragma once

#include "app/loopback.h"
#include "base/files.h"
#include "record/reports.h"

namespace covey {

// "test accuracy: 91.20% (loss 0.3012, REMARK)ENDING", and further lines on how the clients differ.
void print_score(const Score& score, const std::string& split, const std::string& remark,
                 const std::string& ending);

// "accuracy 0.912, loss 0.3012": a program's first numbers, or the engine's loss.
std::string metrics_text(const Metrics& metrics, size_t most = 8);

// The last score, on one line.
std::string outcome_of(const Summary& summary);

// It is flushed, since a server or a peer goes on for a while.
void print_result(const Summary& summary, const Path& folder);

void print_loopback(const LoopbackResult& result);

}  // namespace covey
