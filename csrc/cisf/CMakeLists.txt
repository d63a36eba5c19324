target_sources(viewfuse_core PRIVATE coupling.cpp multipliers.cpp ridge.cpp solver.cpp)
