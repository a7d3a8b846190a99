#pragma once

#include "allreduce/backends.h"
#include "common/exchange/reducer.h"
#include "server/backend.h"
#include "tests/support/thread_ranks.h"

namespace lockstep::test {

/// Our own backends, with segments so small that small arenas have many.
class Arms {
 public:
  Arms() {
    registry_.add(parameter_server_backend());
    add_allreduce_backends(registry_);
    registry_.add(none_backend());
  }

  Registry& registry() { return registry_; }
  Arm operator[](const std::string& text) {
    return parse_arm(text, registry_, {{"segment", "256"}, {"window", "1024"}});
  }

 private:
  Registry registry_;
};

}  // namespace lockstep::test
