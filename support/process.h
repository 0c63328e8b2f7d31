// Runs other programs, never through a shell.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/interrupts.h"

namespace graph_tune {

// The words of a command line. Throws InputError on an unclosed quote or an empty line.
std::vector<std::string> split_command(std::string_view command);

// Throws InputError unless `program` is an executable's path, or the name of one on the PATH.
void require_program(const std::string& program);

// A program that ends, at the latest, with this object. Its status can be had also where SIGCHLD is ignored.
class ChildProcess {
 public:
  // Each of `descriptors` is one of ours, and its number in the child. Standard input is empty, and standard
  // output is discarded unless it is among them. Throws InputError if the program cannot start.
  ChildProcess(const std::vector<std::string>& words, const std::vector<std::pair<int, int>>& descriptors);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t pid() const { return pid_; }
  // As waitpid() gives it; nothing while the program runs. If another part of this process has taken it, it
  // is that of a program that was killed.
  std::optional<int> status();
  // Kills the program unless it has ended, and returns its status.
  int stop();

 private:
  std::optional<int> wait(int options);

  pid_t pid_ = -1;
  std::optional<int> status_;
  std::optional<UndoOnInterrupt> undo_;
};

// Waits for the command. Throws BuildError with its output if it fails, InputError if it cannot start, and
// Interrupted if Ctrl-C ended it. With `timeout_s` above 0, a command that takes longer is killed, and has
// failed.
void run_command(const std::vector<std::string>& words, double timeout_s = 0);

}  // namespace graph_tune
