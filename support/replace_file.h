// Writes a file in one step, for files.cpp and private_files.cpp.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string_view>

namespace graph_tune {

// Writes a temporary file beside `path` and renames it, so a reader never sees half of it. Without a `mode`,
// the umask decides. With `syncs`, the bytes reach the disk first. Returns 0, or an errno and leaves nothing
// behind.
int replace_file(const std::filesystem::path& path, std::string_view bytes, std::optional<mode_t> mode,
                 bool syncs);

}  // namespace graph_tune
