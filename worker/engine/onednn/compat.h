#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <tuple>

// The one place that knows the differences between oneDNN 2 and 3.
namespace lockstep::onednn {

/// Chooses an implementation of `Primitive`. `operation` describes it, and a backward one takes its forward as `hint`.
template <class Primitive, class... Operation, class... Hint>
typename Primitive::primitive_desc describe(const dnnl::engine& engine, const dnnl::primitive_attr& attributes,
                                            const std::tuple<Operation...>& operation, const Hint&... hint) {
  return std::apply(
      [&](const auto&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
        return typename Primitive::primitive_desc(engine, arguments..., hint..., attributes);
#else
        return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes, engine, hint...);
#endif
      },
      operation);
}

}  // namespace lockstep::onednn
