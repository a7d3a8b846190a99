#include "worker/data/data_set.h"

#include <filesystem>

#include "worker/data/sources.h"
#include "worker/formats/idx.h"
#include "worker/formats/safetensors.h"

namespace lockstep {

std::unique_ptr<DataSet> open_data(const std::string& source, const DataShape& shape, std::uint64_t seed) {
  const Random random = Random(seed).fork("data");
  if (source == "synthetic") return open_synthetic(shape, random);

  std::error_code ignored;  // InputFile names the cause
  if (std::filesystem::is_directory(source, ignored))
    return open_idx(InputFile(find_idx_images(source)), shape, random);
  InputFile file(source);
  if (safetensors::recognise(file)) return open_tensors(std::move(file), shape);
  if (idx::recognise(file)) return open_idx(file, shape, random);
  file.refuse("it is neither IDX images nor safetensors");
}

}  // namespace lockstep
