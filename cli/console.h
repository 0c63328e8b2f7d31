// The process's side of a command: its streams and Ctrl-C.
#pragma once

#include <atomic>
#include <cstdio>
#include <string>
#include <string_view>

namespace graph_tune::cli {

constexpr int kExitFault = 1;
constexpr int kExitBadInput = 2;
constexpr int kExitUnsupported = 3;
constexpr int kExitInterrupted = 130;

// Writes to stdout. A closed pipe is no error; any other failure is reported when the command ends.
void print(std::string_view text);

// One line on stderr.
void warn(const std::string& message);

// Whether the stream is a terminal that can redraw a line.
bool is_terminal(std::FILE* stream);

// Ctrl-C, SIGTERM and SIGHUP end the process at once, with status 130. After this call the first only sets
// the flag, and the command must throw Interrupted soon.
const std::atomic<bool>& defer_interrupts();
// Undoes that. Throws Interrupted if the flag is set.
void resume_interrupts();

// For the start and the end of the program.
void take_over_process();
void finish_output();

}  // namespace graph_tune::cli
