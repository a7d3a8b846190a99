#pragma once

#include <oneapi/dnnl/dnnl.h>

#include "common/base/error.h"

namespace lockstep::onednn {

/// c (m x n) = a (m x k) b (k x n) + `kept` c, on dense rows. A 'T' in `form` says that a factor is stored transposed.
/// It uses all of OpenMP's threads, or one if it is called from one of them.
inline void multiply(const char* form, std::size_t rows, std::size_t columns, std::size_t depth, const float* a,
                     const float* b, float* c, float kept = 0) {
  const auto m = static_cast<dnnl_dim_t>(rows);
  const auto n = static_cast<dnnl_dim_t>(columns);
  const auto k = static_cast<dnnl_dim_t>(depth);
  const dnnl_status_t status =
      dnnl_sgemm(form[0], form[1], m, n, k, 1, a, form[0] == 'T' ? m : k, b, form[1] == 'T' ? k : n, kept, c, n);
  if (status != dnnl_success) throw RunError("oneDNN could not multiply matrices: status " + std::to_string(status));
}

}  // namespace lockstep::onednn
