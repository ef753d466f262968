// Which builds of the core this processor can run.
#pragma once

#include <vector>

namespace sameid {

// Names of the usable instruction sets, from the narrowest to the widest.
inline std::vector<const char*> supported_isas() {
  std::vector<const char*> names{"baseline"};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2"))
    return names;
  names.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    names.push_back("avx512");
#endif
  return names;
}

}  // namespace sameid
