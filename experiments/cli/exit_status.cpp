#include "experiments/cli/exit_status.h"

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/text.h"

namespace lockstep {

Conclusion conclude(const std::function<bool()>& command) try {
  const bool succeeded = command();
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw RunError("cannot write to standard output");
  return {succeeded ? kSuccess : kRunFailed};
} catch (const Exit& exit) {
  return {exit.status};
} catch (const std::exception& error) {
  spdlog::error("{}", printable(error.what()));
  return {dynamic_cast<const InputError*>(&error) != nullptr ? kBadInput : kRunFailed, printable(error.what())};
}

}  // namespace lockstep
