// Chooses among the compiled instruction sets at run time.
#pragma once

#include <vector>

#include "job.hpp"

namespace leastloss::sweep {

extern const Kernels portable, avx2, avx512;

// The kernel sets that this processor can run, fastest first.
inline std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> kernels;
#ifdef LEASTLOSS_X86
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    kernels.push_back(&avx512);
  }
  if (__builtin_cpu_supports("avx2")) kernels.push_back(&avx2);
#endif
  kernels.push_back(&portable);
  return kernels;
}

}  // namespace leastloss::sweep
