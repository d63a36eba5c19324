target_sources(viewfuse_core PRIVATE
  batch.cpp discount.cpp dispatch.cpp network.cpp opinions.cpp pooling.cpp
  predictor.cpp team.cpp trainer.cpp)

foreach(name ${instruction_sets})
  add_simd_build(${name}_kernels ${name} 32)
endforeach()

if(avx512 IN_LIST instruction_sets)
  add_simd_build(bfloat16_kernels avx512 32)
  target_compile_definitions(bfloat16_kernels PRIVATE VIEWFUSE_BFLOAT16)
  if(NOT VIEWFUSE_SANITIZE)
    target_compile_options(bfloat16_kernels PRIVATE -mavx512bf16)
  endif()
endif()
