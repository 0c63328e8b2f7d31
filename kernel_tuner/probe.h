// Short measurements of the machine itself: how fast it is, and whether others are using it.
#pragma once

#include <optional>
#include <string>

#include "plan/rates.h"
#include "plan/target.h"
#include "runtime/thread_pool.h"

namespace graph_tune {

// This machine's rates with the target's code, or typical ones if that is for another CPU. The probe takes a
// tenth of a second, and is cached on disk.
Rates machine_rates(const Target& target);

// "cycles_per_ns=3 l2=32 l3=16 memory=5.2", and back; nothing for another text or an absurd rate.
std::string to_string(const Rates& rates);
std::optional<Rates> parse_rates(const std::string& text);

// Whether other programs keep the pool's threads from their cores. A calm machine is told in 10 ms, and a
// burst under a tenth of a second does not count, since timings are proof against those.
bool is_disturbed(runtime::ThreadPool& pool);

}  // namespace graph_tune
