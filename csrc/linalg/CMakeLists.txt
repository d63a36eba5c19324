target_sources(viewfuse_core PRIVATE blas.cpp hsic.cpp svt.cpp tridiagonal.cpp)
