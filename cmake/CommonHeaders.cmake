# The headers that nearly every file includes, parsed once. That halves the time of a build.
set(COVEY_COMMON_HEADERS <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory> <optional> <set> <span>
    <string> <unordered_map> <variant> <vector> <fmt/core.h>)

# GCC takes a precompiled header only under the flags that made it, so there is one for OpenMP too.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(target covey_headers covey_openmp_headers)
  add_library(${target} STATIC ${PROJECT_BINARY_DIR}/empty.cpp)
  target_precompile_headers(${target} PRIVATE ${COVEY_COMMON_HEADERS})
endforeach()
target_link_libraries(covey_openmp_headers PRIVATE static::openmp)

# The remaining arguments are the libraries that `target` links privately.
function(covey_use_common_headers target)
  if("static::openmp" IN_LIST ARGN)
    target_precompile_headers(${target} REUSE_FROM covey_openmp_headers)
  else()
    target_precompile_headers(${target} REUSE_FROM covey_headers)
  endif()
endfunction()
