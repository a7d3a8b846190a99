#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

/// Text as any editor, browser or spreadsheet saves it, as UTF-8 with LF and plain spaces: no byte-order mark, UTF-16,
/// CR, non-breaking or invisible space, or terminal colour.
std::string normalise_text(std::string_view saved);

/// The finite number that is the whole of `text`.
std::optional<double> to_number(std::string_view text);

bool is_digits(std::string_view text);

}  // namespace lockstep
