#include "codegen/x86.h"

#include "codegen/vectors.h"

namespace graph_tune::emit {

Value x86_call(Builder& k, const ByWidth& instruction, const Values& arguments) {
  const int lanes = std::min(k.lanes(), k.target().has("avx512bw") ? 16 : k.target().has("avx2") ? 8 : 4);
  const int parts = k.lanes() / lanes;
  Values results;
  for (int part = 0; part < parts; ++part) {
    Values own;
    for (const Value whole : arguments)
      own.push_back(slice(k, whole, part * width_of(whole) / parts, width_of(whole) / parts));
    results.push_back(k.ir().CreateIntrinsic(instruction[lanes / 8], {}, own));
  }
  return join(k, results);
}

}  // namespace graph_tune::emit
