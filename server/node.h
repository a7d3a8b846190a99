#pragma once

#include "common/exchange/protocol.h"

namespace lockstep::ps {

/// One rank of the parameter server: a client, a server, or both on one thread. The reply to a push is the new weights.
std::unique_ptr<Protocol> make_node(const ExchangeContext& context, Port& port);

}  // namespace lockstep::ps
