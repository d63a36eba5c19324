cmake_minimum_required(VERSION 3.20)
project(viewfuse LANGUAGES CXX)

option(VIEWFUSE_WERROR "Treat compiler warnings as errors" OFF)
set(VIEWFUSE_SANITIZE "" CACHE STRING
  "Build the C++ test drivers under these sanitizers (address,undefined or thread), and no extension")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

# Never -ffast-math: the kernels rely on NaN, and it changes denormals in the whole process.
add_compile_options(-Wall -Wextra -fno-trapping-math -fno-math-errno)
# Arithmetic on a void pointer, which a macro of the compiler's can cause, counts bytes.
add_compile_options(-Werror=pointer-arith)
if(VIEWFUSE_WERROR)
  add_compile_options(-Werror)
endif()
if(VIEWFUSE_SANITIZE)
  add_compile_options(-O1 -g -fsanitize=${VIEWFUSE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${VIEWFUSE_SANITIZE})
endif()

# The core knows nothing of Python. Each folder adds its own sources.
find_package(Threads REQUIRED)
add_library(viewfuse_core STATIC)
target_include_directories(viewfuse_core PUBLIC csrc)
target_link_libraries(viewfuse_core PUBLIC Threads::Threads)

set(instruction_sets portable)
set(portable_bytes 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_compile_definitions(viewfuse_core PRIVATE VIEWFUSE_X86)
  list(APPEND instruction_sets avx2 avx512)
  set(avx2_bytes 32)
  set(avx2_flags -mavx2 -mfma)
  set(avx512_bytes 64)
  set(avx512_flags -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
  if(VIEWFUSE_SANITIZE)
    # The compiler splits each 64-byte vector in two, so that the test drivers check the
    # AVX-512 build's lanes and tails on processors without AVX-512 too.
    target_compile_definitions(viewfuse_core PRIVATE VIEWFUSE_AVX512_ON_AVX2)
    set(avx512_flags ${avx2_flags} -Wno-psabi)
  endif()
endif()

# Compiles a folder's simd/kernels.cpp for one instruction set and precision.
function(add_simd_build table instruction_set bits)
  add_library(${table} OBJECT simd/kernels.cpp)
  target_include_directories(${table} PRIVATE ..)
  target_compile_definitions(${table} PRIVATE
    VIEWFUSE_TABLE=${table} VIEWFUSE_BITS=${bits} VIEWFUSE_VECTOR_BYTES=${${instruction_set}_bytes})
  target_compile_options(${table} PRIVATE ${${instruction_set}_flags})
  target_sources(viewfuse_core PRIVATE $<TARGET_OBJECTS:${table}>)
endfunction()

add_subdirectory(csrc/evidential)
add_subdirectory(csrc/network)
add_subdirectory(csrc/linalg)
add_subdirectory(csrc/cisf)

if(VIEWFUSE_SANITIZE)
  enable_testing()
  add_subdirectory(tests/cpp)
else()
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB bindings CONFIGURE_DEPENDS csrc/bindings/*.cpp)
  pybind11_add_module(_core ${bindings})
  target_link_libraries(_core PRIVATE viewfuse_core)
  install(TARGETS _core DESTINATION viewfuse)
endif()
