#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "worker/formats/input_file.h"

/// The format: the header's length as 8 bytes, a JSON header, then the tensors with no holes, all little-endian.
namespace lockstep::safetensors {

using Extents = std::vector<std::int64_t>;

/// "[64, 3, 7, 7]".
std::string to_string(const Extents& shape);

struct Tensor {
  std::string name;
  std::string dtype;  ///< "F32", "I64" and so on
  Extents shape;
  std::size_t offset = 0;  ///< in the file
  std::size_t bytes = 0;
};

/// Whether the file starts as safetensors do. Throws an InputError if it is a pickle, the usual mistake.
bool recognise(const InputFile& file);

/// Checks the whole header against the file on opening, and reads tensors on demand.
class Reader {
 public:
  explicit Reader(InputFile file);

  [[nodiscard]] const InputFile& file() const { return file_; }
  [[nodiscard]] const std::map<std::string, Tensor>& tensors() const { return tensors_; }
  /// Throws an InputError if there is none.
  [[nodiscard]] const Tensor& tensor(const std::string& name) const;

  /// From F32, F16, BF16 or F64.
  [[nodiscard]] std::vector<float> floats(const Tensor& tensor) const;
  /// From I64.
  [[nodiscard]] std::vector<std::int64_t> integers(const Tensor& tensor) const;

 private:
  InputFile file_;
  std::map<std::string, Tensor> tensors_;
};

class Writer {
 public:
  void add(const std::string& name, Extents shape, std::span<const float> values);
  void add(const std::string& name, Extents shape, std::span<const std::int64_t> values);
  /// Atomically.
  void save(const std::string& path) const;

 private:
  struct Entry {
    Tensor tensor;
    std::string data;
  };
  void add(Tensor tensor, std::span<const std::byte> data);

  std::vector<Entry> entries_;
};

}  // namespace lockstep::safetensors
