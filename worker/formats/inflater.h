#pragma once

#include <cstdint>
#include <memory>

#include "worker/formats/input_file.h"

struct gzFile_s;

namespace lockstep {

/// Reads a file from its start, inflating it if it is gzipped.
class Inflater {
 public:
  explicit Inflater(const InputFile& file);

  /// How many bytes it read: fewer only at the end.
  std::size_t read_some(std::span<std::byte> to);
  /// Whether there were enough bytes.
  bool read(std::span<std::uint8_t> to) { return read_some(std::as_writable_bytes(to)) == to.size(); }

  [[nodiscard]] std::size_t most_bytes() const;

 private:
  const InputFile& file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
};

}  // namespace lockstep
