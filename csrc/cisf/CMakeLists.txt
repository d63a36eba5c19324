target_sources(
  viewfuse_core PRIVATE coupling.cpp joint.cpp multipliers.cpp ridge.cpp separate.cpp solver.cpp
)
