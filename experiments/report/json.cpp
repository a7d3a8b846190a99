#include "experiments/report/json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <vector>

#include <fmt/core.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/util/json_util.h>

#include "common/base/error.h"
#include "common/base/text.h"

namespace lockstep {
namespace {

using Field = google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::string format_double(double number) {
  if (std::isfinite(number)) return fmt::format("{}", number);
  return quote_json(std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
}

std::string enclose(char open, const std::vector<std::string>& items, char close, int depth, bool one_line) {
  if (one_line || items.empty()) return open + join(items, ", ") + close;
  const std::string line = "\n" + std::string(2 * depth, ' ');
  return open + line + "  " + join(items, "," + line + "  ") + line + close;
}

std::string format_message(const Message& message, int depth, bool in_list);

/// `index` counts only in a repeated field.
std::string format_value(const Message& message, const Field* field, int index, int depth) {
  const auto& reflection = *message.GetReflection();
  const bool list = field->is_repeated();
#define LOCKSTEP_GET(Type) \
  (list ? reflection.GetRepeated##Type(message, field, index) : reflection.Get##Type(message, field))
  switch (field->cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return LOCKSTEP_GET(Bool) ? "true" : "false";
    case Field::CPPTYPE_INT32:
      return std::to_string(LOCKSTEP_GET(Int32));
    case Field::CPPTYPE_UINT32:
      return std::to_string(LOCKSTEP_GET(UInt32));
    case Field::CPPTYPE_INT64:
      return quote_json(std::to_string(LOCKSTEP_GET(Int64)));
    case Field::CPPTYPE_UINT64:
      return quote_json(std::to_string(LOCKSTEP_GET(UInt64)));
    case Field::CPPTYPE_FLOAT:
      return format_double(LOCKSTEP_GET(Float));
    case Field::CPPTYPE_DOUBLE:
      return format_double(LOCKSTEP_GET(Double));
    case Field::CPPTYPE_ENUM:
      return quote_json(LOCKSTEP_GET(Enum)->name());
    case Field::CPPTYPE_STRING:
      return quote_json(LOCKSTEP_GET(String));
    case Field::CPPTYPE_MESSAGE:
      return format_message(LOCKSTEP_GET(Message), depth, list);
  }
#undef LOCKSTEP_GET
  throw std::logic_error("a field of unknown type");
}

std::string format_map(const Message& message, const Field* field, int depth) {
  const auto& reflection = *message.GetReflection();
  std::vector<std::string> items;
  for (int index = 0; index < reflection.FieldSize(message, field); ++index) {
    const Message& entry = reflection.GetRepeatedMessage(message, field, index);
    const std::string key = format_value(entry, field->message_type()->map_key(), 0, 0);
    items.push_back(fmt::format("{}: {}", key.starts_with('"') ? key : quote_json(key),
                                format_value(entry, field->message_type()->map_value(), 0, depth + 1)));
  }
  std::ranges::sort(items);
  return enclose('{', items, '}', depth, true);
}

std::string format_field(const Message& message, const Field* field, int depth) {
  if (field->is_map()) return format_map(message, field, depth);
  if (!field->is_repeated()) return format_value(message, field, 0, depth);
  std::vector<std::string> items(message.GetReflection()->FieldSize(message, field));
  for (int index = 0; std::string & item : items) item = format_value(message, field, index++, depth + 1);
  return enclose('[', items, ']', depth, field->message_type() == nullptr);
}

std::string format_message(const Message& message, int depth, bool in_list) {
  std::vector<std::string> items;
  bool flat = true;
  for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
    const Field* field = message.GetDescriptor()->field(index);
    if (field->has_presence() && !message.GetReflection()->HasField(message, field)) continue;
    flat = flat && field->message_type() == nullptr;
    items.push_back(fmt::format("\"{}\": {}", field->name(), format_field(message, field, depth + 1)));
  }
  return enclose('{', items, '}', depth, in_list && flat);
}

/// Found without parsing, since a newer file may not parse; 0 if there is none.
std::uint32_t peek_version(std::string_view json) {
  constexpr std::string_view kKey = "\"format_version\"";
  std::uint32_t version = 0;
  const std::size_t key = json.find(kKey);
  if (key == std::string_view::npos) return version;
  json.remove_prefix(std::min(json.find_first_not_of(": \t\r\n", key + kKey.size()), json.size()));
  std::from_chars(json.data(), json.data() + json.size(), version);
  return version;
}

}  // namespace

std::string quote_json(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

std::string format_json(const Message& message) { return format_message(message, 0, false) + "\n"; }

void parse_json(std::string_view text, std::uint32_t newest, UnknownFields unknown, Message& message) {
  const std::string json(plain_text(text));
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = unknown == UnknownFields::kIgnore;
  const auto status = google::protobuf::util::JsonStringToMessage(json, &message, options);
  const std::uint32_t version = status.ok() ? message.GetReflection()->GetUInt32(
                                                  message, message.GetDescriptor()->FindFieldByName("format_version"))
                                            : peek_version(json);
  if (version > newest) {
    throw InputError(fmt::format("it has format {}, and this lockstep reads up to format {}; use a newer lockstep",
                                 version, newest));
  }
  if (status.ok()) return;
  // The parser's message goes on with an excerpt of the file, and then a line that points into it.
  std::vector<std::string> lines = split(std::string(status.message()), '\n');
  std::erase(lines, "^");
  throw InputError("it is damaged: " + in_quotes(join(lines, " ")));
}

}  // namespace lockstep
