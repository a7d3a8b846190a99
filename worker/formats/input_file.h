#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "common/base/descriptor.h"

namespace lockstep {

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

  /// Throws "cannot use 'path': `reason`".
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  std::string path_;
  Descriptor file_;
  std::size_t size_ = 0;
};

}  // namespace lockstep
