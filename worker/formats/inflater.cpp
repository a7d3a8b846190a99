#include "worker/formats/inflater.h"

#include <zlib.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"

namespace lockstep {

Inflater::Inflater(const InputFile& file) : file_(file), stream_(nullptr, gzclose) {
  const int copy = dup(file.descriptor());
  if (copy >= 0 && lseek(copy, 0, SEEK_SET) == 0) stream_.reset(gzdopen(copy, "rb"));
  if (!stream_) throw RunError(with_cause("cannot read " + in_quotes(file.path())));
  gzbuffer(stream_.get(), 128 * kKiB);
}

std::size_t Inflater::read_some(std::span<std::byte> to) {
  const std::size_t got = gzfread(to.data(), 1, to.size(), stream_.get());
  int status = Z_OK;
  gzerror(stream_.get(), &status);
  if (status != Z_OK) file_.refuse(status == Z_BUF_ERROR ? "it is cut short" : "its gzip data is damaged");
  return got;
}

std::size_t Inflater::most_bytes() const {
  constexpr std::size_t kDeflateBestRatio = 1032;
  return file_.size() * (gzdirect(stream_.get()) != 0 ? 1 : kDeflateBestRatio);
}

}  // namespace lockstep
