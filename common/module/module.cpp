#include "common/module/module.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include "common/base/error.h"
#include "common/base/text.h"

namespace lockstep {

std::string module_path(const std::string& name) {
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(&module_path), &self);
  const std::string library = self.dli_fname;
  return library.substr(0, library.rfind('/') + 1) + "lockstep/" + name + ".so";
}

const void* load_symbol(const std::string& path, const char* symbol) {
  const std::string failure = "cannot load " + in_quotes(path);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw InputError(with_cause(failure));
  if (!S_ISREG(status.st_mode)) throw InputError(failure + ": it is not a regular file");
  // Lazily, so that a library built for another version gets as far as having its version checked.
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    std::string cause = dlerror();
    if (cause.starts_with(path + ": ")) cause.erase(0, path.size() + 2);
    throw InputError(failure + ": " + printable(cause));
  }
  return dlsym(library, symbol);
}

}  // namespace lockstep
