#include "worker/formats/idx.h"

#include <fmt/core.h>
#include <zlib.h>

#include <array>
#include <memory>

#include "common/base/error.h"
#include "common/base/text.h"

namespace lockstep::idx {
namespace {

constexpr std::uint8_t kUnsignedByte = 0x08;
constexpr std::uint8_t kLastType = 0x0e;
constexpr std::uint8_t kMostDimensions = 4;
constexpr std::size_t kDeflateBestRatio = 1032;

/// Reads a file from its start, inflating it if it is gzipped.
class Inflater {
 public:
  explicit Inflater(const InputFile& file) : file_(file) {
    const int copy = dup(file.descriptor());
    if (copy >= 0 && lseek(copy, 0, SEEK_SET) == 0) stream_.reset(gzdopen(copy, "rb"));
    if (!stream_) throw RunError(with_cause("cannot read " + in_quotes(file.path())));
    gzbuffer(stream_.get(), 128 * kKiB);
  }

  /// Whether there were enough bytes.
  bool read(std::span<std::uint8_t> to) {
    const std::size_t got = gzfread(to.data(), 1, to.size(), stream_.get());
    int status = Z_OK;
    gzerror(stream_.get(), &status);
    if (status != Z_OK) file_.refuse(status == Z_BUF_ERROR ? "it is cut short" : "its gzip data is damaged");
    return got == to.size();
  }

  [[nodiscard]] std::size_t most_bytes() const {
    return file_.size() * (gzdirect(stream_.get()) != 0 ? 1 : kDeflateBestRatio);
  }

 private:
  const InputFile& file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream_{nullptr, gzclose};
};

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
