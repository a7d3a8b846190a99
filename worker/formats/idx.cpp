#include "worker/formats/idx.h"

#include <fmt/core.h>

#include <array>

#include "common/base/error.h"
#include "common/base/text.h"
#include "worker/formats/inflater.h"

namespace lockstep::idx {
namespace {

constexpr std::uint8_t kUnsignedByte = 0x08;
constexpr std::uint8_t kLastType = 0x0e;
constexpr std::uint8_t kMostDimensions = 4;

using Word = std::array<std::uint8_t, 4>;

bool read_magic(Inflater& in, Word& magic) {
  return in.read(magic) && magic[0] == 0 && magic[1] == 0 && magic[2] >= kUnsignedByte && magic[2] <= kLastType;
}

}  // namespace

bool recognise(const InputFile& file) {
  Inflater in(file);
  Word magic{};
  return read_magic(in, magic) && magic[3] >= 1 && magic[3] <= kMostDimensions;
}

Array read(const InputFile& file, int dimensions) {
  Inflater in(file);
  Word word{};
  if (!read_magic(in, word)) file.refuse("it is not an IDX file");
  if (word[2] != kUnsignedByte) file.refuse("its IDX values are not unsigned bytes");
  if (word[3] != dimensions) file.refuse(fmt::format("it has {}, not {}", counted(word[3], "dimension"), dimensions));

  Array array;
  double bytes = 1;  // a double cannot wrap around
  for (int i = 0; i < dimensions; ++i) {
    if (!in.read(word)) file.refuse("it is cut short");
    std::size_t extent = 0;
    for (const std::uint8_t digit : word) extent = extent << 8 | digit;
    array.shape.push_back(extent);
    bytes *= static_cast<double>(extent);
  }
  if (bytes == 0) file.refuse("it holds no samples");
  if (bytes > kMaxBytes) file.refuse("its header claims more than the limit of " + format_bytes(kMaxBytes));
  if (bytes > static_cast<double>(in.most_bytes())) file.refuse("it is cut short");

  array.values.resize(static_cast<std::size_t>(bytes));
  if (!in.read(array.values)) file.refuse("it is cut short");
  // Reading to the end also makes zlib verify the checksum.
  if (in.read(std::span(word).first(1))) file.refuse("it is longer than its header says");
  return array;
}

}  // namespace lockstep::idx
