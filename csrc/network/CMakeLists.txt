target_sources(viewfuse_core PRIVATE
  batch.cpp check.cpp dispatch.cpp network.cpp opinions.cpp pooling.cpp predictor.cpp
  scaling.cpp scorer.cpp team.cpp trainer.cpp trees.cpp)

foreach(name ${instruction_sets})
  add_simd_build(${name}_kernels ${name} 32)
endforeach()

# All stays in float32 if the compiler lacks these instructions (before GCC 11 and Clang 12), or the
# assembler does (before binutils 2.36). Only code that uses them tries the assembler.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_FLAGS "-mavx512bf16 -mamx-tile -mamx-bf16")
check_cxx_source_compiles([[
  #include <immintrin.h>
  __m512 sum;
  __m512bh pairs;
  int main() {
    sum = _mm512_dpbf16_ps(sum, pairs, pairs);
    _tile_dpbf16ps(0, 1, 2);
  }]] toolchain_has_amx)
unset(CMAKE_REQUIRED_FLAGS)
if(avx512 IN_LIST instruction_sets
   AND (VIEWFUSE_SANITIZE OR (toolchain_has_amx AND CMAKE_SYSTEM_NAME STREQUAL Linux)))
  add_simd_build(bfloat16_kernels avx512 32)
  add_simd_build(amx_kernels avx512 32)
  target_compile_definitions(bfloat16_kernels PRIVATE VIEWFUSE_BFLOAT16)
  target_compile_definitions(amx_kernels PRIVATE VIEWFUSE_AMX)
  if(NOT VIEWFUSE_SANITIZE)
    target_compile_definitions(viewfuse_core PRIVATE VIEWFUSE_HAS_BFLOAT16)
    target_compile_options(bfloat16_kernels PRIVATE -mavx512bf16)
    target_compile_options(amx_kernels PRIVATE -mavx512bf16 -mamx-tile -mamx-bf16)
  endif()
endif()
