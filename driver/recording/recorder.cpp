#include "driver/recording/recorder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <bit>
#include <thread>

#include "driver/usage.h"
#include "support/fork_guard.h"
#include "support/hash.h"
#include "support/private_files.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostRequests = 64;
constexpr size_t kMostBytes = size_t{512} << 20;
constexpr size_t kMostShapes = 1000;  // further ones count as the nearest in size
constexpr size_t kDigits = 8;         // of a digest in a name
// Once the room is full, keeping requests may take a second, and this share of the time after that.
constexpr double kShareOfTime = 0.05;

std::string class_of(const NamedShapes& shapes) {
  std::string text;
  for (const auto& [name, shape] : shapes) {
    for (const int64_t extent : shape)
      text += static_cast<char>(std::bit_width(static_cast<uint64_t>(extent)));
    text += name;
  }
  return digest(text).substr(0, kDigits);
}

void add_count(std::map<NamedShapes, double>& usage, const NamedShapes& shapes, double count) {
  if (usage.size() < kMostShapes || usage.contains(shapes)) return void(usage[shapes] += count);
  std::ranges::min_element(usage, {}, [&](const auto& entry) {
    return size_ratio(entry.first, shapes);
  })->second += count;
}

// Empty if another process holds the lock for long.
Descriptor locked(const fs::path& folder) {
  constexpr double kMostSeconds = 0.1;
  Descriptor file(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (const Stopwatch watch; flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
    if (watch.seconds() > kMostSeconds) return {};
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (file.get() < 0) throw InputError(folder.string() + " is gone");
  return file;
}

}  // namespace

Recorder::Recorder(const fs::path& folder, RecordedModel model, std::string_view bytes, Warn warn)
    : warn_(std::move(warn)), model_(std::move(model)) {
  attempt([&] { open(folder, bytes); });
}

Recorder::~Recorder() {
  warn_ = {};  // its owner may be gone
  attempt([&] {
    if (files_ && process_ == getpid() && !model_.usage.empty()) write_counts();
  });
}

void Recorder::attempt(const std::function<void()>& work) {
  std::string failure;
  {
    const ForkGuard guard;
    const std::scoped_lock lock(mutex_);
    try {
      return work();
    } catch (const std::exception& error) {
      failure = error.what();
      files_.reset();
    }
  }
  if (warn_) warn_("the requests are not recorded: " + failure);
}

void Recorder::open(const fs::path& folder, std::string_view bytes) {
  model_.digest = model_.path.empty() ? digest(bytes) : digest_of_model(model_.path);
  model_.path = model_.path.empty() || lies_under(model_.path, "/proc") ? "" : fs::absolute(model_.path);
  const std::string stem = model_.path.empty() ? "model" : model_.path.stem().string();
  files_.emplace(fs::absolute(folder), stem + "-" + model_.digest.substr(0, kDigits));
  for (const fs::path& own : {files_->requests.parent_path(), files_->requests}) {
    if (make_private_folder(own) == Privacy::kUnusable)
      throw InputError("cannot make the private folder " + own.string());
  }
  if (fs::exists(files_->entry)) {
    for (const auto& [shapes, count] : read_entry(files_->entry).usage) seen_[class_of(shapes)] += count;
  }
  kept_ = list_kept();
  write_counts();
}

void Recorder::add(const NamedTensors& request) {
  attempt([&] {
    if (!files_) return;
    // A child of a fork leaves the counts so far to its parent.
    if (const pid_t process = getpid(); std::exchange(process_, process) != process) {
      model_.usage.clear();
      requests_ = written_ = 0;
      random_.seed(std::random_device()());
    }
    const NamedShapes shapes = shapes_of(request);
    add_count(model_.usage, shapes, 1);
    // So a process that is killed loses at most a ninth of its counts, or a second of them.
    if (8 * (++requests_ - written_) > written_ || since_writing_.seconds() > 1) write_counts();
    const std::string kind = class_of(shapes);
    ++seen_[kind];
    if (!request.empty()) keep(request, kind);
  });
}

void Recorder::write_counts() {
  since_writing_ = {};
  const Descriptor lock = locked(files_->requests);
  if (lock.get() < 0) return;
  RecordedModel all = model_;
  if (!fs::exists(files_->entry)) write_private_file(files_->entry, entry_text({.digest = model_.digest}));
  all.usage = read_entry(files_->entry).usage;
  for (const auto& [shapes, count] : model_.usage) add_count(all.usage, shapes, count);
  all.is_whole |= !all.usage.empty();
  write_file(files_->entry, entry_text(all));
  model_.usage.clear();
  written_ = requests_;
}

Recorder::Kept Recorder::list_kept() const {
  Kept kept;
  for (const fs::path& file : files_ending_in(files_->requests, ".npz")) {
    std::error_code vanished;
    const size_t bytes = fs::file_size(file, vanished);
    if (!vanished) kept[file.filename().string().substr(0, kDigits)].emplace_back(file, bytes);
  }
  return kept;
}

std::optional<std::vector<fs::path>> Recorder::make_room(const std::string& kind, size_t bytes, double luck) {
  std::map<std::string, size_t> counts{{kind, 0}};
  size_t all = 1;
  for (const auto& [other, files] : kept_) {
    all += counts[other] = files.size();
    for (const auto& [file, size] : files) bytes += size;
  }
  std::vector<fs::path> going;
  const bool is_lucky = luck * seen_[kind] < static_cast<double>(counts[kind]);
  while (all - going.size() > kMostRequests || bytes > kMostBytes) {
    const auto fullest = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    const bool takes_from_another = fullest->second > counts[kind] + 1;
    if (keeping_s_ > 1 + kShareOfTime * since_start_.seconds() ||
        !(takes_from_another || (is_lucky && counts[kind] > 0)))
      return std::nullopt;
    const std::string& giver = takes_from_another ? fullest->first : kind;
    auto& files = kept_[giver];
    const size_t left = counts[giver]--;
    std::swap(files[random_() % left], files[left - 1]);
    going.push_back(files[left - 1].first);
    bytes -= files[left - 1].second;
  }
  return going;
}

void Recorder::keep(const NamedTensors& request, const std::string& kind) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : request) bytes += tensor.type().bytes();
  const double luck = std::uniform_real_distribution<>()(random_);
  if (!make_room(kind, bytes, luck)) return;
  // Other processes may have added some since.
  const Stopwatch watch;
  const Descriptor lock = locked(files_->requests);
  kept_ = list_kept();
  const std::optional<std::vector<fs::path>> going = make_room(kind, bytes, luck);
  if (lock.get() < 0 || !going) return;
  for (const fs::path& file : *going) fs::remove(file);
  const fs::path file = files_->requests / fmt::format("{}-{:016x}.npz", kind, random_());
  save_npz(file, request);
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  kept_ = list_kept();
  if (!going->empty()) keeping_s_ += watch.seconds();
}

}  // namespace graph_tune
