find_package(LAPACK REQUIRED)

file(GLOB drivers CONFIGURE_DEPENDS *_driver.cpp)
foreach(source ${drivers})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE viewfuse_core LAPACK::LAPACK)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
