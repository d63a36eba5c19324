target_sources(viewfuse_core PRIVATE dispatch.cpp threads.cpp)

# simd/kernels.cpp is compiled once for each instruction set and precision.
function(add_kernels name vector_bytes)
  foreach(bits 32 64)
    set(table ${name}_${bits})
    add_library(${table} OBJECT simd/kernels.cpp)
    target_include_directories(${table} PRIVATE ..)
    target_compile_definitions(${table} PRIVATE
      VIEWFUSE_TABLE=${table} VIEWFUSE_BITS=${bits} VIEWFUSE_VECTOR_BYTES=${vector_bytes})
    target_compile_options(${table} PRIVATE ${ARGN})
    target_sources(viewfuse_core PRIVATE $<TARGET_OBJECTS:${table}>)
  endforeach()
endfunction()

add_kernels(portable 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_compile_definitions(viewfuse_core PRIVATE VIEWFUSE_X86)
  add_kernels(avx2 32 -mavx2 -mfma)
  if(VIEWFUSE_SANITIZE)
    # The compiler splits each 64-byte vector in two, so that the test driver checks the
    # AVX-512 build's lanes and tails on processors without AVX-512 too.
    target_compile_definitions(viewfuse_core PRIVATE VIEWFUSE_AVX512_ON_AVX2)
    add_kernels(avx512 64 -mavx2 -mfma -Wno-psabi)
  else()
    add_kernels(avx512 64 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
  endif()
endif()
