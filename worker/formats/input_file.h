#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "common/base/descriptor.h"

namespace lockstep {

/// Throws the InputError "cannot use 'path': `reason`".
[[noreturn]] void refuse_path(const std::string& path, const std::string& reason);

/// A user's regular file, read at any offset and from any thread. Every failure is an InputError that names it.
class InputFile {
 public:
  explicit InputFile(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] int descriptor() const { return file_.get(); }

  void read(std::size_t offset, std::span<std::byte> to) const;
  /// Up to `count` bytes.
  [[nodiscard]] std::string head(std::size_t count) const;

  [[noreturn]] void refuse(const std::string& reason) const { refuse_path(path_, reason); }

 private:
  std::string path_;
  Descriptor file_;
  std::size_t size_ = 0;
};

}  // namespace lockstep
