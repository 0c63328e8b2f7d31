// Takes and releases the GIL. Once the interpreter is ending, Python ends any other thread that asks for it
// by unwinding its stack, which C++ answers with an abort. Here such a thread waits for the process to end.
#pragma once

#include <Python.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace graph_tune::python {

template <class Call>
auto or_wait_for_ever(const Call& take_gil) {
  try {
    if (Py_IsInitialized() != 0 || syscall(SYS_gettid) == getpid()) return take_gil();
  } catch (...) {
    for (;;) pause();
  }
  for (;;) pause();
}

class GilReleased {
 public:
  GilReleased() = default;
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() {
    or_wait_for_ever([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class GilHeld {
 public:
  GilHeld() = default;
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = or_wait_for_ever(PyGILState_Ensure);
};

}  // namespace graph_tune::python
