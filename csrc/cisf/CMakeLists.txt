target_sources(viewfuse_core PRIVATE coupling.cpp multipliers.cpp solver.cpp)
