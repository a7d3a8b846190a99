#pragma once

#include <csetjmp>
#include <string_view>

#include "worker/formats/image.h"

// The parts of read_image().
namespace lockstep {

Image decode_jpeg(const InputFile& file, std::string_view bytes);
Image decode_png(const InputFile& file, std::string_view bytes);

/// Refuses sizes that are beyond the limits, or that so short a file cannot hold, before it allocates.
Image allocate_image(const InputFile& file, std::size_t width, std::size_t height, int channels);

/// Both libraries report an error by longjmp, which runs no destructor: `calls` must make no object that has one.
template <class Calls>
bool ends_without_jump(std::jmp_buf& on_error, const Calls& calls) {
  if (setjmp(on_error) != 0) return false;
  calls();
  return true;
}

}  // namespace lockstep
