target_sources(viewfuse_core PRIVATE dispatch.cpp)
