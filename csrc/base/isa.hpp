// Which builds of the core this processor can run.
#pragma once

#include <initializer_list>
#include <vector>

namespace sameid {

// Names of the usable instruction sets, from the narrowest to the widest. It asks the processor
// itself, because __builtin_cpu_supports needs a library that Clang does not link on Windows.
inline std::vector<const char*> supported_isas() {
  std::vector<const char*> names{"baseline"};
#if defined(__x86_64__)
  struct Registers {
    unsigned a, b, c, d;
  };
  const auto cpuid = [](unsigned leaf) {
    Registers r;
    __asm__("cpuid" : "=a"(r.a), "=b"(r.b), "=c"(r.c), "=d"(r.d) : "a"(leaf), "c"(0));
    return r;
  };
  const auto has = [](unsigned word, std::initializer_list<int> bits) {
    for (const int bit : bits)
      if (!(word >> bit & 1)) return false;
    return true;
  };
  enum { kFma = 12, kXgetbv = 27, kAvx = 28 };                                     // leaf 1
  enum { kBmi = 3, kAvx2 = 5, kBmi2 = 8, kF = 16, kDq = 17, kBw = 30, kVl = 31 };  // leaf 7
  enum { kXmm = 1, kYmm = 2, kMasks = 5, kZmm = 6, kUpperZmm = 7 };

  if (cpuid(0).a < 7 || !has(cpuid(1).c, {kFma, kXgetbv, kAvx})) return names;
  const unsigned features = cpuid(7).b;
  unsigned saved;  // the registers that the operating system keeps across a switch of threads
  __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  if (!has(features, {kBmi, kAvx2, kBmi2}) || !has(saved, {kXmm, kYmm})) return names;
  names.push_back("avx2");
  if (has(features, {kF, kDq, kBw, kVl}) && has(saved, {kMasks, kZmm, kUpperZmm}))
    names.push_back("avx512");
#endif
  return names;
}

}  // namespace sameid
