// Chooses among the compiled instruction sets at run time.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#ifdef LEASTLOSS_X86
#include <cpuid.h>
#endif

#include "job.hpp"

namespace leastloss::sweep {

extern const Kernels portable, avx2, avx512;

#ifdef LEASTLOSS_X86
// Whether the processor has these features, and the system saves these registers. The compilers'
// own test needs a library that clang-cl does not link.
inline bool supports(unsigned features, unsigned registers) {
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE)) return false;
  __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  if ((a & registers) != registers) return false;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & features) == features;
}
#endif

// The kernel sets that this processor can run, fastest first.
inline std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> kernels;
#ifdef LEASTLOSS_X86
  static const bool has_avx512 =
      supports(bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL, 0xe6);
  static const bool has_avx2 = supports(bit_AVX2, 0x6);
  if (has_avx512) kernels.push_back(&avx512);
  if (has_avx2) kernels.push_back(&avx2);
#endif
  kernels.push_back(&portable);
  return kernels;
}

inline const Kernels& kernels_named(const std::string& name) {
  for (const Kernels* kernels : available_kernels()) {
    if (name == kernels->name) return *kernels;
  }
  throw std::invalid_argument("this processor lacks the instruction set " + name);
}

}  // namespace leastloss::sweep
