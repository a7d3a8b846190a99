#include "worker/formats/cifar.h"

#include <fmt/core.h>

#include <array>

namespace lockstep::cifar {
namespace {

constexpr std::size_t kPlane = kSide * kSide;
constexpr int kCoarseClasses = 20;

std::size_t label_bytes(int classes) { return classes == 10 ? 1 : 2; }
std::size_t record_bytes(int classes) { return label_bytes(classes) + 3 * kPlane; }

bool starts_like(const InputFile& file, int classes) {
  constexpr std::size_t kRecordsToTry = 16;
  const std::string head = file.head(kRecordsToTry * record_bytes(classes));
  const auto byte = [&](std::size_t at) { return static_cast<std::uint8_t>(head[at]); };
  for (std::size_t at = 0; at + 1 < head.size(); at += record_bytes(classes)) {
    if (byte(at) >= kCoarseClasses || byte(at + label_bytes(classes) - 1) >= classes) return false;
  }
  return head.size() >= record_bytes(classes);
}

}  // namespace

std::optional<int> recognise(const InputFile& file) {
  // Dark pixels can pass for labels, so a size of whole records counts first.
  for (const bool must_be_whole : {true, false}) {
    for (const int classes : {10, 100}) {
      if ((!must_be_whole || file.size() % record_bytes(classes) == 0) && starts_like(file, classes)) return classes;
    }
  }
  return std::nullopt;
}

void refuse_pickle(const InputFile& file) {
  if (file.head(3) == "\x80\2}") {
    file.refuse(
        "it is a Python pickle, as in CIFAR's Python version; use the binary version (cifar-10-binary.tar.gz or "
        "cifar-100-binary.tar.gz)");
  }
}

void read(const InputFile& file, int classes, std::vector<std::uint8_t>& labels, std::vector<std::uint8_t>& pixels) {
  if (recognise(file) != classes) file.refuse(fmt::format("it is not CIFAR-{} in its binary version", classes));
  std::vector<std::uint8_t> record(record_bytes(classes));
  if (file.size() % record.size() != 0) {
    file.refuse(fmt::format("it is cut short, within record {} of CIFAR-{}", file.size() / record.size(), classes));
  }
  for (std::size_t index = 0; index < file.size() / record.size(); ++index) {
    file.read(index * record.size(), std::as_writable_bytes(std::span(record)));
    const std::uint8_t label = record[label_bytes(classes) - 1];
    if (label >= classes)
      file.refuse(fmt::format("record {} has label {}, which CIFAR-{} lacks", index, label, classes));
    labels.push_back(label);

    const std::uint8_t* planes = &record[label_bytes(classes)];
    std::array<std::uint8_t, 3 * kPlane> image;
    for (std::size_t i = 0; i < kPlane; ++i) {
      for (std::size_t c = 0; c < 3; ++c) image[3 * i + c] = planes[c * kPlane + i];
    }
    pixels.insert(pixels.end(), image.begin(), image.end());
  }
}

}  // namespace lockstep::cifar
