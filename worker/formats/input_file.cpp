#include "worker/formats/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/base/error.h"
#include "common/base/text.h"

namespace lockstep {

void refuse_path(const std::string& path, const std::string& reason) {
  throw InputError("cannot use '" + printable(path) + "': " + reason);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!file_ || fstat(file_.get(), &status) != 0) refuse(std::generic_category().message(errno));
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  size_ = status.st_size;
  if (size_ == 0) refuse("it is empty");
}

void InputFile::read(std::size_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ssize_t got = pread(file_.get(), to.data(), to.size(), static_cast<off_t>(offset));
    if (got == 0) refuse("it is cut short");
    if (got < 0 && errno != EINTR) refuse(std::generic_category().message(errno));
    if (got < 0) continue;
    offset += got;
    to = to.subspan(got);
  }
}

std::string InputFile::head(std::size_t count) const {
  std::string bytes(std::min(count, size_), '\0');
  read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace lockstep
