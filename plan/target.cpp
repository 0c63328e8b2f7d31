#include "plan/target.h"

namespace graph_tune {

bool Target::has_separate_adders() const { return cpu.starts_with("znver") && cpu >= "znver3" && has("fma"); }

bool Target::splits_vectors() const { return cpu == "znver4" && lanes == 16; }

bool Target::prefetches_to_first_level() const { return cpu == "znver5"; }

bool Target::prefers_several_streams() const { return cpu != "znver5"; }

}  // namespace graph_tune
