target_sources(viewfuse_core PRIVATE
  batch.cpp discount.cpp dispatch.cpp network.cpp opinions.cpp pooling.cpp
  predictor.cpp team.cpp trainer.cpp)

foreach(name ${instruction_sets})
  add_simd_build(${name}_kernels ${name} 32)
endforeach()
