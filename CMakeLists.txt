cmake_minimum_required(VERSION 3.25)
project(covey VERSION 0.1.0 LANGUAGES CXX)

option(COVEY_WERROR "Treat compiler warnings as errors" OFF)
set(COVEY_SANITIZE "" CACHE STRING "The sanitizers to build with: address,undefined or thread")
set(COVEY_ENGINE_FLAGS "" CACHE STRING "Further compiler flags for the CPU's back end")
option(COVEY_PRECOMPILE "Precompile the common headers, which needs one set of flags for all libraries" OFF)
option(COVEY_TESTS "Build the tests" OFF)
set(COVEY_PREBUILT "" CACHE PATH "Build nothing, and package the executable in this folder")

if(COVEY_PREBUILT)
  set(built ${COVEY_PREBUILT})
  include(cmake/Install.cmake)
  return()
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wshadow -Wnon-virtual-dtor $<$<BOOL:${COVEY_WERROR}>:-Werror>
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 raises this inside its own std::string.
  add_compile_options(-Wno-restrict)
endif()
if(COVEY_SANITIZE)
  add_compile_options(-fsanitize=${COVEY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${COVEY_SANITIZE})
endif()
if(NOT CMAKE_BUILD_TYPE STREQUAL "Release")
  # These builds are not optimised, to be quick. Only the inner loops get this.
  set(COVEY_HOT_FLAGS -O1)
endif()

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)
include(cmake/Kernels.cmake)
include(cmake/Simd.cmake)
include(cmake/Units.cmake)
add_subdirectory(src)

set(built ${PROJECT_BINARY_DIR})
include(cmake/Install.cmake)

if(COVEY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
