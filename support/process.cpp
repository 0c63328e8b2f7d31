#include "support/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <sstream>

#include "graph_tune/build.h"
#include "support/files.h"

namespace graph_tune {
namespace {

constexpr int kWaitMs = 50;

// While a process ignores SIGCHLD, the system discards its children's statuses. So the signal has its default
// action, which does nothing either, for as long as any child of ours lives.
class StatusKeeper {
 public:
  void add_child() {
    const std::scoped_lock lock(mutex_);
    if (children_++ > 0) return;
    sigaction(SIGCHLD, nullptr, &saved_);
    if (!discards()) return;
    struct sigaction keeping = saved_;
    keeping.sa_flags &= ~SA_NOCLDWAIT;
    if (keeping.sa_handler == SIG_IGN) keeping.sa_handler = SIG_DFL;
    sigaction(SIGCHLD, &keeping, nullptr);
  }

  void remove_child() {
    const std::scoped_lock lock(mutex_);
    if (--children_ > 0 || !discards()) return;
    sigaction(SIGCHLD, &saved_, nullptr);
    // The program's own children that ended meanwhile, for which it will never wait.
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
  }

 private:
  bool discards() const { return saved_.sa_handler == SIG_IGN || (saved_.sa_flags & SA_NOCLDWAIT) != 0; }

  std::mutex mutex_;
  int children_ = 0;
  struct sigaction saved_{};
};
StatusKeeper status_keeper;

// Returns an errno.
int spawn(const std::vector<std::string>& words, const std::vector<std::pair<int, int>>& descriptors,
          pid_t& child) {
  std::vector<char*> argv;
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  for (const auto& [ours, theirs] : descriptors) posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// A compiler removes its own temporary files if it is asked to end, so it gets a moment for that.
void terminate(pid_t child) {
  constexpr int kGraceMs = 200;
  kill(child, SIGTERM);
  for (int waited = 0; waited < kGraceMs; ++waited) {
    if (waitpid(child, nullptr, WNOHANG) != 0) return;
    poll(nullptr, 0, 1);
  }
  kill(child, SIGKILL);
}

// Time is counted in short waits, so that what both processes spend suspended, as by Ctrl-Z, is left out.
class Patience {
 public:
  explicit Patience(double timeout_s) : left_s_(timeout_s > 0 ? timeout_s : INFINITY) {}

  bool lasts() {
    const auto before = std::exchange(last_, std::chrono::steady_clock::now());
    left_s_ -= std::min(std::chrono::duration<double>(last_ - before).count(), kWaitMs / 1e3);
    return left_s_ > 0;
  }

 private:
  double left_s_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

// Reads until the end or until the time runs out, and keeps the beginning.
std::string read_output(int file, Patience& patience) {
  constexpr size_t kMaxBytes = 4096;
  std::string output;
  char chunk[kMaxBytes];
  pollfd request{.fd = file, .events = POLLIN};
  while (patience.lasts()) {
    if (poll(&request, 1, kWaitMs) <= 0) continue;
    const ssize_t count = read(file, chunk, sizeof chunk);
    if (count == 0 || (count < 0 && errno != EINTR)) break;
    if (count > 0) output.append(chunk, std::min<size_t>(count, kMaxBytes - output.size()));
  }
  output.erase(output.find_last_not_of(" \n") + 1);
  return output;
}

std::pair<Descriptor, Descriptor> make_pipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    throw MachineError(std::string("cannot start a program: ") + std::strerror(errno));
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

constexpr std::string_view kBlanks = " \t\n";

// Removes the first word from `rest`, and returns it without its quotes. Gives nothing if a quote is
// unclosed.
std::optional<std::string> take_word(std::string_view& rest) {
  const auto is_among = [](char c, std::string_view set) { return set.find(c) != std::string_view::npos; };
  std::string word;
  char quote = '\0';
  for (; !rest.empty() && (quote != '\0' || !is_among(rest[0], kBlanks)); rest.remove_prefix(1)) {
    const char c = rest[0];
    if (c == '\\' && quote != '\'') {
      if (rest.size() == 1) return std::nullopt;
      rest.remove_prefix(1);
      if (quote == '"' && !is_among(rest[0], "\"\\$`\n")) word += c;
      if (rest[0] != '\n') word += rest[0];
    } else if (quote == '\0' ? is_among(c, "'\"") : c == quote) {
      quote = quote == '\0' ? c : '\0';
    } else {
      word += c;
    }
  }
  return quote == '\0' ? std::optional(word) : std::nullopt;
}

bool is_executable(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

// Looks where posix_spawnp() does, to which an empty entry means the current folder.
bool is_on_path(const std::string& name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(std::string(path != nullptr ? path : "/bin:/usr/bin") + ':');
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (is_executable(std::filesystem::path(folder) / name)) return true;
  }
  return false;
}

}  // namespace

std::vector<std::string> split_command(std::string_view command) {
  std::vector<std::string> words;
  for (std::string_view rest = command; !rest.empty();) {
    if (kBlanks.find(rest[0]) != std::string_view::npos) {
      rest.remove_prefix(1);
    } else if (rest.starts_with("\\\n")) {
      rest.remove_prefix(2);
    } else if (rest[0] == '#') {
      rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
    } else if (std::optional<std::string> word = take_word(rest)) {
      words.push_back(std::move(*word));
    } else {
      throw InputError(fmt::format("the command `{}` has an unclosed quote", command));
    }
  }
  if (words.empty()) throw InputError("the command is empty");
  return words;
}

void require_program(const std::string& program) {
  const bool is_path = program.find('/') != std::string::npos;
  if (is_path ? is_executable(program) : is_on_path(program)) return;
  throw InputError(fmt::format("cannot run \"{}\": {}", program,
                               is_path ? "it is not an executable file" : "no such program is on the PATH"));
}

ChildProcess::ChildProcess(const std::vector<std::string>& words,
                           const std::vector<std::pair<int, int>>& descriptors) {
  const auto held = hold_off_interrupts();
  status_keeper.add_child();
  if (const int error = spawn(words, descriptors, pid_); error != 0) {
    status_keeper.remove_child();
    throw InputError(fmt::format("cannot run \"{}\": {}", words[0], std::strerror(error)));
  }
  undo_.emplace([pid = pid_] { terminate(pid); });
}

ChildProcess::~ChildProcess() { stop(); }

std::optional<int> ChildProcess::status() { return wait(WNOHANG); }

int ChildProcess::stop() {
  if (!status()) kill(pid_, SIGKILL);
  while (!wait(0)) continue;
  return *status_;
}

std::optional<int> ChildProcess::wait(int options) {
  if (status_) return status_;
  int status = SIGKILL;
  const pid_t ended = waitpid(pid_, &status, options);
  if (ended == 0 || (ended < 0 && errno == EINTR)) return std::nullopt;
  undo_.reset();
  status_keeper.remove_child();
  return status_ = status;
}

void run_command(const std::vector<std::string>& words, double timeout_s) {
  auto [ours, theirs] = make_pipe();
  ChildProcess child(words, {{theirs.get(), STDOUT_FILENO}, {theirs.get(), STDERR_FILENO}});
  theirs = {};
  Patience patience(timeout_s);
  const std::string output = read_output(ours.get(), patience);
  while (!child.status()) {
    if (!patience.lasts()) throw BuildError(fmt::format("{} did not finish in {} s", words[0], timeout_s));
    poll(nullptr, 0, 1);
  }
  const int status = *child.status();
  if (status == 0) return;
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT) throw Interrupted();
  const std::string cause = WIFEXITED(status) ? fmt::format("exit status {}", WEXITSTATUS(status))
                                              : fmt::format("signal {}", WTERMSIG(status));
  throw BuildError(fmt::format("{} failed with {}{}{}", words[0], cause, output.empty() ? "" : ": ", output));
}

}  // namespace graph_tune
