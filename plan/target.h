// The CPU that code is generated for. codegen/targets.h makes these.
#pragma once

#include <cstdint>
#include <string>

namespace graph_tune {

struct Target {
  std::string triple;    // "x86_64-unknown-linux-gnu"
  std::string cpu;       // LLVM's name, such as "znver3"
  std::string features;  // "+avx2,+fma": what the code may use, and so what a CPU must have to run it
  int lanes = 8;         // floats in a vector register
  int registers = 16;    // vector registers
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  // "avxvnni", "avx512vnni" or "dotprod", if it has one. Only products of integers use it, so it is kept
  // apart from the features, which name a target in records.
  std::string dot_products;
  bool has_bfloat16 = false;  // AVX-512's dot products of those, which are kept apart likewise

  bool is_x86() const { return triple.starts_with("x86"); }
  bool has(const std::string& feature) const {
    return (features + ",").find("+" + feature + ",") != std::string::npos;
  }
  // Whether it has instructions to convert float16. On x86, every CPU with fused multiply-adds has.
  bool converts_halves() const { return !is_x86() || has("fma"); }

  // What no feature says of a core. These alone look at the CPU's name.
  // Whether it has two adders beside its two multipliers, and can feed all four.
  bool has_separate_adders() const;
  // Whether it runs an instruction of these lanes as two of half the width, so that those are as fast.
  bool splits_vectors() const;
  // Whether networks run faster with prefetches into the first-level cache than into the second.
  bool prefetches_to_first_level() const;
  // Whether a core reads four streams from memory faster than one. Zen 3 does, and Zen 5 does not.
  bool prefers_several_streams() const;

  // Unless 0, with vectors of so many lanes.
  Target with_lanes(int count) const {
    Target narrower = *this;
    if (count > 0) narrower.lanes = count;
    return narrower;
  }
  bool operator==(const Target&) const = default;
};

}  // namespace graph_tune
