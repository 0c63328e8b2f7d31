#include "frontends/npz.h"

#include <zip.h>

#include <deque>
#include <fstream>
#include <memory>
#include <new>
#include <tuple>

#include "frontends/errors.h"
#include "frontends/npy.h"
#include "graph_tune/error.h"
#include "support/interrupts.h"

namespace graph_tune {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr uint64_t kMaxDeflateRatio = 1032;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

std::string error_text(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

Tensor read_member(zip_t* archive, const zip_stat_t& member, uint64_t archive_bytes) {
  // The sizes are the archive's own claim, and decide what is allocated.
  if (member.size / kMaxDeflateRatio > archive_bytes) reject("it is larger than the archive can hold");
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, member.index, 0),
                                                                zip_fclose);
  if (!file) reject("it cannot be unpacked: {}", zip_strerror(archive));
  const auto read_some = [&](void* buffer, size_t count) {
    const zip_int64_t got = zip_fread(file.get(), buffer, count);
    if (got < 0) reject("it is damaged: {}", zip_file_strerror(file.get()));
    return static_cast<size_t>(got);
  };
  const auto read = [&](void* buffer, size_t count) {
    for (size_t done = 0; done < count;) {
      const size_t got =
          read_some(static_cast<char*>(buffer) + done, std::min<size_t>(count - done, 1 << 30));
      if (got == 0) reject("it is truncated");
      done += got;
    }
  };
  Tensor tensor = read_npy(read, member.size);
  // Only a read past the end makes libzip compare the checksum.
  if (char extra = 0; read_some(&extra, 1) != 0) reject("it is longer than the archive says");
  return tensor;
}

std::map<std::string, Tensor> read_archive(zip_t* archive, uint64_t archive_bytes, const std::string& name) {
  std::map<std::string, Tensor> tensors;
  const zip_int64_t count = zip_get_num_entries(archive, 0);
  for (zip_int64_t index = 0; index < count; ++index) {
    zip_stat_t member;
    if (zip_stat_index(archive, index, ZIP_FL_ENC_GUESS, &member) != 0) {
      reject("{}: the archive is damaged: {}", name, zip_strerror(archive));
    }
    std::string key = member.name;
    if (key.ends_with(kSuffix)) key.resize(key.size() - kSuffix.size());
    try {
      if (!tensors.emplace(key, read_member(archive, member, archive_bytes)).second)
        reject("it occurs twice");
    } catch (const InputError& error) {
      reject("{}: array \"{}\": {}", name, key, error.what());
    } catch (const std::bad_alloc&) {
      throw MachineError(fmt::format("{}: array \"{}\" does not fit in this machine's memory", name, key));
    }
  }
  return tensors;
}

[[noreturn]] void reject_archive(const std::string& name, std::string_view start) {
  if (start.empty()) reject("{}: the file is empty", name);
  if (start.starts_with("\x93NUMPY")) {
    reject("{}: this is one .npy array, not an .npz archive; save it under its name with numpy.savez", name);
  }
  reject("{}: this is not an .npz archive, or it is truncated or damaged", name);
}

}  // namespace

std::map<std::string, Tensor> read_npz(const std::filesystem::path& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) reject("{}: cannot open the file: {}", path.string(), error.message());
  int code = 0;
  const Archive archive(size > 0 ? zip_open(path.c_str(), ZIP_RDONLY, &code) : nullptr, zip_discard);
  if (archive) return read_archive(archive.get(), size, path.string());
  if (code == ZIP_ER_OPEN) reject("{}: {}", path.string(), error_text(code));
  std::string start(std::min<uint64_t>(size, 8), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  reject_archive(path.string(), start);
}

std::map<std::string, Tensor> read_npz_bytes(std::string_view bytes, const std::string& name) {
  if (bytes.empty()) reject_archive(name, bytes);
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  if (source == nullptr) throw std::bad_alloc();
  const Archive archive(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (archive) return read_archive(archive.get(), bytes.size(), name);
  zip_source_free(source);
  reject_archive(name, bytes);
}

// libzip writes a temporary file beside the target, and renames it when the archive is closed.
void write_npz(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors) {
  const auto fail = [&](const std::string& cause) {
    reject("{}: cannot write the file: {}", path.string(), cause);
  };
  if (tensors.empty()) fail("there are no tensors to save");
  std::error_code error;
  if (std::filesystem::exists(path, error) && !std::filesystem::is_regular_file(path, error)) {
    fail("it is not a regular file");
  }
  std::deque<std::string> headers;  // libzip reads them only on closing
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, &code), zip_discard);
  if (!archive) fail(error_text(code));
  for (const auto& [name, tensor] : tensors) {
    std::string& header = headers.emplace_back(npy_header(tensor.type()));
    const zip_buffer_fragment_t parts[] = {
        {reinterpret_cast<zip_uint8_t*>(header.data()), header.size()},
        {reinterpret_cast<zip_uint8_t*>(const_cast<std::byte*>(tensor.data())), tensor.type().bytes()}};
    zip_source_t* source = zip_source_buffer_fragment(archive.get(), parts, parts[1].length > 0 ? 2 : 1, 0);
    const zip_int64_t index =
        zip_file_add(archive.get(), (name + std::string(kSuffix)).c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    if (index < 0 || zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) != 0) {
      fail(zip_strerror(archive.get()));
    }
  }
  const auto held = hold_off_interrupts();
  if (zip_close(archive.get()) != 0) fail(zip_strerror(archive.get()));
  std::ignore = archive.release();  // closing has freed it
}

}  // namespace graph_tune
