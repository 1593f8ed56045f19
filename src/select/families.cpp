#include "select/families.hpp"

namespace sparseline {

// NOLINTBEGIN(bugprone-macro-parentheses,readability-duplicate-include)
#define CPU_FAMILY(name) \
  namespace cpu::name {  \
  Family family();       \
  }
#define INT8_FAMILY(name) \
  namespace cpu::name {   \
  int8::Family family();  \
  }
#define CUDA_FAMILY(name) \
  namespace cuda::name {  \
  Family family();        \
  }
#define COMPACT_FAMILY(name) \
  namespace cuda::name {     \
  compact::Family family();  \
  }
#include "select/families.def"
#undef CPU_FAMILY
#undef INT8_FAMILY
#undef CUDA_FAMILY
#undef COMPACT_FAMILY

namespace {

struct Families {
  std::vector<cpu::Family> for_cpu;
  std::vector<cpu::int8::Family> for_int8;
  std::vector<cuda::Family> for_cuda;
  std::vector<cuda::compact::Family> compact;

  Families() {
#define CPU_FAMILY(name) for_cpu.push_back(cpu::name::family());
#define INT8_FAMILY(name) for_int8.push_back(cpu::name::family());
#define CUDA_FAMILY(name) for_cuda.push_back(cuda::name::family());
#define COMPACT_FAMILY(name) compact.push_back(cuda::name::family());
#include "select/families.def"
  }
};
// NOLINTEND(bugprone-macro-parentheses,readability-duplicate-include)

const Families& all_families() {
  static const Families families;
  return families;
}

}  // namespace

std::span<const cpu::Family> families_for(const cpu::Target& /*target*/) {
  return all_families().for_cpu;
}

std::span<const cuda::Family> families_for(const cuda::Target& /*target*/) {
  return all_families().for_cuda;
}

std::span<const cpu::int8::Family> int8_families() { return all_families().for_int8; }

std::span<const cuda::compact::Family> compact_families() { return all_families().compact; }

}  // namespace sparseline
