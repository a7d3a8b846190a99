#pragma once

#include <string>

namespace lockstep {

/// Where one of our own optional modules is, if it was built: in "lockstep/" beside this library.
std::string module_path(const std::string& name);

/// The address of a C symbol in a shared library, which is never unloaded. Throws an InputError with the cause if the
/// file cannot be loaded, and gives null if it lacks the symbol.
const void* load_symbol(const std::string& path, const char* symbol);

}  // namespace lockstep
