// Folders and files that only their owner can read or write, whatever the umask. They are for caches, so a
// failure is no error: what cannot be trusted is missing, and what cannot be written is lost.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace graph_tune {

enum class Privacy : uint8_t {
  kUnusable,  // it could not be made, another user owns it, or others can still write in it
  kPrivate,
  kWasExposed,  // it is private now, but others could write in it until this call
};

// Creates the folder and its parents if need be, and closes it to others. What a symbolic link points to
// keeps its mode.
Privacy make_private_folder(const std::filesystem::path& folder);

// Both give nothing unless it is a regular file of this user's, to which nobody else has access.
Descriptor open_private_file(const std::filesystem::path& path);
std::string read_private_file(const std::filesystem::path& path);

// A reader never sees half of the file.
void write_private_file(const std::filesystem::path& path, std::string_view bytes);

std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);
// Removes the files that were written or marked as used longest ago, until the rest take at most so much.
// Those with the extension `spared` stay.
void trim_folder(const std::filesystem::path& folder, size_t max_bytes, std::string_view spared = {});

// Where graph_tune keeps what it can make again: a private folder, or else an empty path.
std::filesystem::path user_cache_folder();

}  // namespace graph_tune
