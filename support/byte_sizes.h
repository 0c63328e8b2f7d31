// Sizes as users write them.
#pragma once

#include <optional>
#include <string>

namespace graph_tune {

// Reads "0", "4096", "60M", "1.5G", "2GiB" or "500MB". A letter alone is a power of 1,024.
std::optional<size_t> parse_bytes(const std::string& text);

}  // namespace graph_tune
