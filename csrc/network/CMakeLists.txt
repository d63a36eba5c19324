target_sources(viewfuse_core PRIVATE
  agreement.cpp batch.cpp discount.cpp dispatch.cpp network.cpp predictor.cpp team.cpp trainer.cpp)

foreach(name ${instruction_sets})
  add_simd_build(${name}_kernels ${name} 32)
endforeach()
