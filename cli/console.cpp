#include "cli/console.h"

#include <fcntl.h>
#include <semaphore.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "graph_tune/error.h"
#include "support/interrupts.h"

namespace graph_tune::cli {
namespace {

std::atomic<bool> is_deferring = false;
std::atomic<bool> was_interrupted = false;
int output_error = 0;

sem_t must_exit;

void on_interrupt(int /*signal*/) {
  if (!is_deferring || was_interrupted.exchange(true)) sem_post(&must_exit);
}

// A signal handler may not take locks or remove folders, so this thread does.
void await_interrupt() {
  while (sem_wait(&must_exit) != 0) continue;
  exit_interrupted(kExitInterrupted);
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    output_error = errno;
  }
}

void warn(const std::string& message) { std::fprintf(stderr, "graph_tune: %s\n", message.c_str()); }

bool is_terminal(std::FILE* stream) {
  const char* terminal = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (terminal == nullptr || std::strcmp(terminal, "dumb") != 0);
}

const std::atomic<bool>& defer_interrupts() {
  is_deferring = true;
  return was_interrupted;
}

void resume_interrupts() {
  is_deferring = false;
  if (was_interrupted) throw Interrupted();
}

void take_over_process() {
  // A file that took a closed stream's number would get its text. Writing to these fails as before.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  sem_init(&must_exit, 0, 0);
  std::thread(await_interrupt).detach();
  std::signal(SIGINT, on_interrupt);
  std::signal(SIGTERM, on_interrupt);
  if (std::signal(SIGHUP, on_interrupt) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // as under nohup
  // Both then surface as a write that fails.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void finish_output() {
  if (std::fflush(stdout) != 0) output_error = errno;
  if (output_error != 0 && output_error != EPIPE) {
    throw InputError(std::string("cannot write to standard output: ") + std::strerror(output_error));
  }
}

}  // namespace graph_tune::cli
