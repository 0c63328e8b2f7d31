// The hash for all that is not a key of the records, whose own hashes are part of their format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace graph_tune {

// XXH3's 128 bits, as 32 hexadecimal digits: the same in every process, build and release.
std::string digest(std::string_view bytes);
// Its 64 bits, for tables in memory.
uint64_t short_digest(std::string_view bytes);

}  // namespace graph_tune
