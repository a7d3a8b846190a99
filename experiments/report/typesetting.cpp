#include "experiments/report/typesetting.h"

#include <utility>

namespace lockstep {

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    std::size_t length = 1;
    while (length < text.size() && (text[length] & 0xc0) == 0x80) ++length;
    characters.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return characters;
}

std::size_t columns_of(std::string_view text) {
  std::size_t columns = 0;
  // UTF-8 sorts as its code points do.
  for (const std::string_view character : characters_of(text)) {
    const bool combining = character >= "\u0300" && character <= "\u036f";
    const bool wide = (character >= "\u2e80" && character <= "\ud7a3") || character >= "\U0001f300";
    columns += combining ? 0 : wide ? 2 : 1;
  }
  return columns;
}

std::vector<std::string> wrap(std::string_view text, double width,
                              const std::function<double(std::string_view)>& measure) {
  std::vector<std::string> lines;
  std::string line;
  double line_width = 0;
  double word_width = 0;
  for (const std::string_view character : characters_of(text)) {
    const double advance = measure(character);
    while (character != " " && !line.empty() && line_width + advance > width) {
      const std::size_t space = line.rfind(' ');
      lines.push_back(line.substr(0, space));
      line.erase(0, space == std::string::npos ? space : space + 1);
      line_width = word_width = line.empty() ? 0 : word_width;
    }
    line += character;
    line_width += advance;
    word_width = character == " " ? 0 : word_width + advance;
  }
  lines.push_back(std::move(line));
  return lines;
}

}  // namespace lockstep
