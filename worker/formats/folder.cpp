#include "worker/formats/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>
#include <system_error>

#include "worker/formats/input_file.h"

namespace lockstep {
namespace {

bool is_litter(std::string_view name) {
  constexpr std::array<std::string_view, 6> kLitter{"__MACOSX", "__pycache__",  "lost+found",
                                                    "@eaDir",   "$RECYCLE.BIN", "System Volume Information"};
  return name.starts_with('.') || std::ranges::find(kLitter, name) != kLitter.end();
}

FolderEntry::Kind kind_of(DIR* folder, const dirent& entry) {
  unsigned type = entry.d_type;
  struct stat status{};  // some file systems leave the type out of their listings
  if (type == DT_UNKNOWN && fstatat(dirfd(folder), entry.d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
    type = IFTODT(status.st_mode);
  }
  if (type == DT_REG) return FolderEntry::Kind::file;
  if (type == DT_DIR) return FolderEntry::Kind::folder;
  return type == DT_LNK ? FolderEntry::Kind::link : FolderEntry::Kind::special;
}

}  // namespace

std::vector<FolderEntry> list_folder(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  std::vector<FolderEntry> entries;
  while (folder) {
    errno = 0;
    const dirent* entry = readdir(folder.get());
    if (entry == nullptr) break;
    if (!is_litter(entry->d_name)) entries.push_back({entry->d_name, kind_of(folder.get(), *entry)});
  }
  if (errno != 0) refuse_path(path, std::generic_category().message(errno));
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

std::vector<std::string> folders_in(const std::string& path) {
  std::vector<std::string> names;
  for (const auto& [name, kind] : list_folder(path)) {
    if (kind != FolderEntry::Kind::file && is_folder(path_in(path, name))) names.push_back(name);
  }
  return names;
}

bool is_folder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

std::string path_in(const std::string& folder, const std::string& name) {
  return folder.ends_with('/') ? folder + name : folder + '/' + name;
}

}  // namespace lockstep
