// The lines of a records file, and what all readers of records must judge alike.
#pragma once

#include <cstdint>
#include <string_view>

#include "graph_tune/records.h"

namespace graph_tune {

// Every line that to_string(Record) writes starts so.
constexpr std::string_view kRecordPrefix = R"({"graph_tune":)";

// As parse_record(), but its InputError has the reason alone.
Record read_record(std::string_view line);

// Release 0.1 stored all step times of a network in one race record. These are the step records for it.
std::vector<Record> steps_in_race(const Record& race);

// For Record::time_ms.
int64_t now_ms();

// Whether its time could be real: above 0, and so small that sums of costs do not overflow.
bool has_plausible_time(const Record& record);
// Whether it is a timing with such a time, of a schedule whose output was checked.
bool is_selectable(const Record& record);

// Whether `record` is a better entry than `held` for one computation, layouts, target and thread count.
bool supersedes(const Record& record, const Record& held);

// The hash in stored keys, which is a part of the format.
uint64_t text_hash(std::string_view text, uint64_t seed = 0);

}  // namespace graph_tune
