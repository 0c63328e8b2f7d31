// What is said, and what is refused, when a tuning ends with no timing of its model.
#pragma once

#include "driver/tuning/session.h"

namespace graph_tune {

// Does nothing if the records hold a timing for this model and platform. Otherwise it warns of the likely
// cause, and throws InputError if `config` would replace one that rests on timings.
void heed_lack_of_timings(Session& session, const Config& config, bool tried_to_measure);

}  // namespace graph_tune
