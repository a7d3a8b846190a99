#pragma once

#include <png.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

// It needs <cstdio> first.
#include <jpeglib.h>

namespace lockstep::test {

/// The stored value at a column, a row and a channel.
using Picture = std::function<int(int x, int y, int channel)>;

struct JpegKind {
  J_COLOR_SPACE given = JCS_RGB;
  J_COLOR_SPACE stored = JCS_YCbCr;
  bool progressive = false;
  std::vector<jpeg_scan_info> scans;
};

inline std::string jpeg_file(int width, int height, const Picture& picture, const JpegKind& kind = {}) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  const int channels = kind.given == JCS_GRAYSCALE ? 1 : (kind.given == JCS_CMYK ? 4 : 3);
  jpeg.image_width = width;
  jpeg.image_height = height;
  jpeg.input_components = channels;
  jpeg.in_color_space = kind.given;
  jpeg_set_defaults(&jpeg);
  jpeg_set_colorspace(&jpeg, kind.stored);
  jpeg_set_quality(&jpeg, 100, TRUE);
  jpeg.scan_info = kind.scans.empty() ? nullptr : kind.scans.data();
  jpeg.num_scans = static_cast<int>(kind.scans.size());
  if (kind.progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  std::vector<JSAMPLE> values(width * channels);
  for (int y = 0; y < height; ++y) {
    for (int i = 0; i < width * channels; ++i) values[i] = picture(i / channels, y, i % channels);
    JSAMPROW row = values.data();
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  std::string file(reinterpret_cast<char*>(bytes), size);
  jpeg_destroy_compress(&jpeg);
  std::free(bytes);
  return file;
}

struct PngKind {
  int colours = PNG_COLOR_TYPE_RGB;
  int bits = 8;
  bool interlaced = false;
};

/// Entry i of a palette is (i, 2i, 255 - i), and the first is transparent.
inline std::string png_file(int width, int height, const Picture& picture, const PngKind& kind = {}) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp to, png_bytep bytes, std::size_t count) {
    static_cast<std::string*>(png_get_io_ptr(to))->append(reinterpret_cast<char*>(bytes), count);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  png_set_IHDR(png, info, width, height, kind.bits, kind.colours, kind.interlaced ? 1 : 0, 0, 0);
  png_set_gAMA(png, info, 1.0);  // which must change nothing
  if (kind.colours == PNG_COLOR_TYPE_PALETTE) {
    std::vector<png_color> palette(1 << kind.bits);
    for (int i = 0; png_color & colour : palette) {
      colour = {static_cast<png_byte>(i), static_cast<png_byte>(2 * i), static_cast<png_byte>(255 - i)};
      ++i;
    }
    png_set_PLTE(png, info, palette.data(), static_cast<int>(palette.size()));
    const png_byte transparent = 0;
    png_set_tRNS(png, info, &transparent, 1, nullptr);
  }
  png_write_info(png, info);
  png_set_packing(png);
  const int channels = png_get_channels(png, info);
  for (int pass = png_set_interlace_handling(png); pass > 0; --pass) {
    for (int y = 0; y < height; ++y) {
      std::vector<png_byte> row;
      for (int i = 0; i < width * channels; ++i) {
        const int value = picture(i / channels, y, i % channels);
        if (kind.bits == 16) row.push_back(value >> 8);
        row.push_back(value);
      }
      png_write_row(png, row.data());
    }
  }
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

}  // namespace lockstep::test
