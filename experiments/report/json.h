#pragma once

#include <string>

namespace google::protobuf {
class Message;
}

namespace lockstep {

/// The message in Protocol Buffers' JSON mapping, with the fields' own names, zero values included, maps sorted and
/// each flat element of a list on one line. Text is made printable().
///
/// The library's own printer leaves the order of maps open, fails on a path that is not UTF-8, and has options that
/// differ between its versions.
std::string format_json(const google::protobuf::Message& message);

}  // namespace lockstep
