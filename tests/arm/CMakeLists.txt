# The op suite alone, for tools/check-arm. It leaves out what needs third-party libraries built for aarch64.
cmake_minimum_required(VERSION 3.25)
project(covey_arm LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_FLAGS_RELEASE -O0)
get_filename_component(PROJECT_SOURCE_DIR ../.. ABSOLUTE)
set(src ${PROJECT_SOURCE_DIR}/src)
set(gtest /usr/src/googletest/googletest)

add_library(covey_base INTERFACE)
target_include_directories(covey_base INTERFACE ${src} .. ${gtest} ${gtest}/include)
target_compile_options(covey_base INTERFACE -idirafter /usr/include -Wno-psabi)
include(${PROJECT_SOURCE_DIR}/cmake/Simd.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Units.cmake)
covey_add_simd(neon neon kNeon 4 -O3)
covey_add_simd(sixteen_lanes sixteen_lanes kSixteenLanes 16)

file(GLOB_RECURSE sources ${src}/base/*.cpp ${src}/engine/*.cpp ${src}/gpu/*.cpp ${src}/model/*.cpp ../support/*.cpp)
list(FILTER sources EXCLUDE REGEX "simd_loops|self_check|base/unicode|model/import/")
set_source_files_properties(../support/reference_network.cpp PROPERTIES COMPILE_OPTIONS -O2)
add_executable(op_tests ${sources} ../engine/op_test.cpp ${src}/data/dataset.cpp ${src}/data/scans.cpp ${src}/data/synthetic.cpp
               ${src}/federation/trainer.cpp ${src}/federation/metrics.cpp ${src}/tensor/element_type.cpp
               ${src}/federation/client_rule.cpp ${src}/federation/predictions.cpp ${src}/federation/score.cpp
               ${src}/tensor/shape.cpp ${src}/tensor/stored_tensors.cpp ${src}/tensor/tensors.cpp
               ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc)
covey_compile_by_folder(op_tests)
target_compile_definitions(op_tests PRIVATE XXH_INLINE_ALL COVEY_KERNELS_DESCRIPTION="")
target_compile_options(op_tests PRIVATE -fopenmp)
# The engine also calls on stored state, secret draws and Unicode, which the suite never reaches. A call would crash it.
target_link_options(op_tests PRIVATE -no-pie LINKER:--unresolved-symbols=ignore-all)
target_link_libraries(op_tests PRIVATE covey_base neon sixteen_lanes -fopenmp)
