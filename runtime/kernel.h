// The calling convention of every kernel, generated or plain.
#pragma once

#include <cstdint>

namespace graph_tune::runtime {

// `arguments` holds a word for each integer, and a Reference for each pointer. So calls are constant data
// that all contexts and threads share; only `bases` differs. Returns 0, or one of the values below.
using Kernel = int32_t (*)(char* const* bases, const int64_t* arguments);

struct Reference {
  int64_t base;  // a number into `bases`
  int64_t bytes;

  template <class T>
  T* in(char* const* bases) const {
    return reinterpret_cast<T*>(bases[base] + bytes);
  }
};

constexpr int32_t kIndexOutOfRange = 1;
// These two make a loop of some calls of a task, for work whose amount depends on the data. After kRepeat,
// the task goes back to the call that follows the last one to return kRepeatFromNext.
constexpr int32_t kRepeatFromNext = 2;
constexpr int32_t kRepeat = 3;

}  // namespace graph_tune::runtime
