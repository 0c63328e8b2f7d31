#include "support/idle_code.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <vector>

#include "support/files.h"

namespace graph_tune {
namespace {

// A page that is no longer the file's would lose what it holds: a debugger's breakpoint, or code that a host
// has moved to huge pages. The kernel's page map tells them apart.
void unmap_file_pages(uintptr_t start, uintptr_t end) {
  constexpr uint64_t kIsPresent = uint64_t{1} << 63;
  constexpr uint64_t kIsOfAFile = uint64_t{1} << 61;
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t first = start / page;
  std::vector<uint64_t> entries(end / page - first);
  const auto bytes = static_cast<ssize_t>(std::span(entries).size_bytes());
  const Descriptor map(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  if (pread(map.get(), entries.data(), bytes, static_cast<off_t>(first * sizeof(uint64_t))) != bytes) return;
  const auto may_go = [](uint64_t entry) { return (entry & kIsPresent) != 0 && (entry & kIsOfAFile) != 0; };
  for (auto run = entries.begin(); (run = std::find_if(run, entries.end(), may_go)) != entries.end();) {
    const auto run_end = std::find_if_not(run, entries.end(), may_go);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
    madvise(reinterpret_cast<void*>((first + (run - entries.begin())) * page), (run_end - run) * page,
            MADV_DONTNEED);
    run = run_end;
  }
}

}  // namespace

void unmap_idle_code() {
  dl_phdr_info own{};
  const auto find = [](dl_phdr_info* file, size_t, void* found) {
    const uintptr_t here = reinterpret_cast<uintptr_t>(&unmap_file_pages) - file->dlpi_addr;
    const auto holds_it = [&](const ElfW(Phdr) & part) {
      return part.p_type == PT_LOAD && here - part.p_vaddr < part.p_memsz;
    };
    if (std::ranges::none_of(std::span(file->dlpi_phdr, file->dlpi_phnum), holds_it)) return 0;
    *static_cast<dl_phdr_info*>(found) = *file;
    return 1;
  };
  dl_iterate_phdr(find, &own);
  for (const ElfW(Phdr) & part : std::span(own.dlpi_phdr, own.dlpi_phnum)) {
    if (part.p_type == PT_LOAD && (part.p_flags & PF_W) == 0)
      unmap_file_pages(own.dlpi_addr + part.p_vaddr, own.dlpi_addr + part.p_vaddr + part.p_filesz);
  }
}

}  // namespace graph_tune
