#include "driver/running/held_model.h"

#include <fcntl.h>

namespace graph_tune {
namespace {

std::filesystem::path path_of(const Descriptor& file) {
  return "/proc/self/fd/" + std::to_string(file.get());
}

// Deleting a file changes the last part of its stamp, but not its bytes.
std::string without_change_time(const std::string& stamp) { return stamp.substr(0, stamp.rfind(' ')); }

}  // namespace

HeldModel HeldModel::open(const std::filesystem::path& path, std::optional<OnnxSource> parsed) {
  HeldModel model;
  std::error_code ignored;
  model.name_ = path;
  model.path_ = std::filesystem::absolute(path, ignored);
  model.cache_ = ModelCache::of(model.path_);
  std::optional<ModelFacts> facts = model.cache_ ? model.cache_->read_index() : std::nullopt;
  if (facts && (!parsed || parsed->stamps() == facts->files)) {
    model.facts_ = *std::move(facts);
    model.source_ = std::move(parsed);
    return model;
  }
  model.take(parsed ? *std::move(parsed) : OnnxSource::read(path));
  if (model.cache_ && !model.cache_->write_index(model.facts_)) model.cache_.reset();
  return model;
}

HeldModel::HeldModel(OnnxSource source) : name_(source.name()) { take(std::move(source)); }

void HeldModel::take(OnnxSource source) {
  facts_ = {source.inputs(), source.optional_inputs(), source.outputs(), source.metadata(), source.stamps()};
  source_ = std::move(source);
}

bool HeldModel::has_same_files() const try {
  return !facts_.files.empty() && std::ranges::all_of(facts_.files, [&](const auto& file) {
    return stamp_of(locate_file(file.first, path_)) == file.second;
  });
} catch (const InputError&) {
  return false;
}

InputError HeldModel::changed() const {
  return InputError(name_ +
                    " has changed since the session was made, which now needs it again; make a new session");
}

// The files come before the copy, which would have to be checked first. They may change while they are read.
const OnnxSource& HeldModel::source() {
  if (!source_ && has_same_files()) {
    try {
      source_ = OnnxSource::read(path_);
    } catch (const InputError&) {
      if (has_same_files()) throw;
    }
    if (!has_same_files()) source_.reset();
  }
  if (source_) return *source_;
  const std::optional<ModelBytes> bytes = copy_ ? copy_() : std::nullopt;
  if (!bytes) throw changed();
  return source_.emplace(OnnxSource::parse(*bytes, name_));
}

ModelBytes HeldModel::bytes() const {
  if (std::optional<ModelBytes> copied = copy_ ? copy_() : std::nullopt) return *std::move(copied);
  if (open_files_.empty() && !has_same_files()) throw changed();
  ModelBytes bytes;
  for (const auto& [location, stamp] : facts_.files) {
    const std::filesystem::path path =
        open_files_.empty() ? locate_file(location, path_) : path_of(open_files_.at(location));
    bytes[location] = SharedBytes::of(read_file(path));
    if (without_change_time(stamp_of(path)) != without_change_time(stamp)) throw changed();
  }
  return bytes;
}

std::string HeldModel::remembered(const std::string& question, const std::function<std::string()>& find) {
  if (const std::optional<Archive> stored = cache_ ? cache_->open(question) : std::nullopt)
    return std::string(stored->header());
  std::string answer = find();
  if (const auto writer = cache_ ? cache_->create(question, {}) : nullptr) writer->publish(answer);
  return answer;
}

void HeldModel::outlive_files() {
  if (cache_ && !copy_) copy_ = cache_->copy_of_files();
  if (!copy_) source();
}

void HeldModel::keep_files_open() {
  constexpr size_t kMostFiles = 8;
  if (facts_.files.size() > kMostFiles) return;
  for (const auto& [location, stamp] : facts_.files)
    open_files_[location] = Descriptor(::open(locate_file(location, path_).c_str(), O_RDONLY | O_CLOEXEC));
}

void HeldModel::release(bool may_be_needed) {
  if (copy_ || !may_be_needed) source_.reset();
}

}  // namespace graph_tune
