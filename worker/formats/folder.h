#pragma once

#include <string>
#include <vector>

namespace lockstep {

struct FolderEntry {
  /// Links are not followed, since that would cost a system call for each.
  enum class Kind { file, folder, link, special };

  std::string name;
  Kind kind = Kind::file;
};

/// What a user put into a folder, sorted by the bytes of the names. Hidden entries, and the folders that operating
/// systems leave behind, are not listed. Throws an InputError that names the folder.
std::vector<FolderEntry> list_folder(const std::string& path);

/// The names of its folders and links to folders, likewise.
std::vector<std::string> folders_in(const std::string& path);

/// Whether it is one, or a link to one.
bool is_folder(const std::string& path);

/// "folder/name", with one slash.
std::string path_in(const std::string& folder, const std::string& name);

}  // namespace lockstep
