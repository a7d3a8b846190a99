#include "worker/formats/image.h"

#include <fmt/core.h>

#include <algorithm>

#include "worker/formats/image_decoders.h"

namespace lockstep {

Image allocate_image(const InputFile& file, std::size_t width, std::size_t height, int channels) {
  // One bit a pixel, at deflate's best ratio. Huffman-coded JPEG stays far below that.
  constexpr std::size_t kMostPixelsInAByte = 8 * 1032;
  if (std::max(width, height) > kMaxImageSide || width * height > kMaxImagePixels) {
    file.refuse(fmt::format("its header claims {}x{} pixels; the limits are {} million, and {} a side", width, height,
                            kMaxImagePixels / 1'000'000, kMaxImageSide));
  }
  if (width * height > kMostPixelsInAByte * file.size()) {
    file.refuse(fmt::format("its header claims {}x{} pixels, more than {} bytes can hold", width, height, file.size()));
  }
  return {static_cast<int>(width), static_cast<int>(height), channels,
          std::vector<std::uint8_t>(width * height * channels)};
}

Image read_image(const InputFile& file) {
  if (file.size() > kMaxImageFileBytes)
    file.refuse("it is larger than the limit of " + format_bytes(kMaxImageFileBytes));
  const std::string bytes = file.head(file.size());
  if (bytes.starts_with("\xff\xd8")) return decode_jpeg(file, bytes);
  if (bytes.starts_with("\x89PNG")) return decode_png(file, bytes);
  file.refuse("it is neither a JPEG nor a PNG image");
}

}  // namespace lockstep
