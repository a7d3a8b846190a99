#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

/// The trimmed parts between separators, empty ones included.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// "1 worker", "2 workers".
std::string counted(std::size_t count, std::string_view noun);

/// Valid UTF-8 on one line: control characters and stray bytes become \xNN.
std::string printable(std::string_view text);

/// Throws an InputError, which starts with `what`, if printable() would change it.
void require_printable(std::string_view what, std::string_view text);

/// A text file as editors save it, without its byte-order mark. Throws an InputError if it is UTF-16 or blank.
std::string_view plain_text(std::string_view contents);

/// Someone else's text for a message: printable, in quotes, and cut short if it is long.
std::string in_quotes(std::string_view text);

/// "unknown model 'resnet5'; did you mean 'resnet50'? Choose from: ...".
std::string unknown_name(std::string_view kind, std::string_view name, const std::vector<std::string>& known);

}  // namespace lockstep
