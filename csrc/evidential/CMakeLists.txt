target_sources(viewfuse_core PRIVATE dispatch.cpp threads.cpp)

foreach(name ${instruction_sets})
  add_simd_build(${name}_32 ${name} 32)
  add_simd_build(${name}_64 ${name} 64)
endforeach()
