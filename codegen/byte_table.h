// A costly function of a quantised value has only 256 results, so it is looked up.
#pragma once

#include <array>
#include <optional>

#include "codegen/builder.h"
#include "graph/expr.h"

namespace graph_tune::emit {

// Two kQuantize terms of bytes, of which the second depends on nothing but the first and constants.
struct ByteTable {
  int key = 0;
  int result = 0;
  std::array<uint8_t, 256> entries{};  // by the key's bits
};

// The one that saves most, if the target can look bytes up and that is quicker than computing them.
std::optional<ByteTable> find_byte_table(const Expr& expr, const Target& target);

// For vectors of bytes. Four at once take as long as one.
Values look_up(Builder& k, const ByteTable& table, const Values& keys);

}  // namespace graph_tune::emit
