find_package(GTest REQUIRED)
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED COMPONENTS context)
include(GoogleTest)

# libcuda.so.1 for machines without a GPU: the product's own kernels, run on the host.
add_library(covey_blocks OBJECT stand_in/block.cpp)
target_include_directories(covey_blocks PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(covey_blocks PUBLIC Boost::context)
add_library(covey_stand_in SHARED stand_in/driver.cpp stand_in/faults.cpp stand_in/kernels.cpp)
target_link_libraries(covey_stand_in PRIVATE covey_blocks)
# Kernels read floats four at a time through a struct, as CUDA allows.
target_compile_options(covey_stand_in PRIVATE -fno-strict-aliasing ${COVEY_HOT_FLAGS})
target_compile_options(covey_blocks PRIVATE ${COVEY_HOT_FLAGS})
set_target_properties(covey_blocks covey_stand_in PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
set(stand_in_folder ${PROJECT_BINARY_DIR}/stand-in)
set_target_properties(covey_stand_in PROPERTIES UNITY_BUILD OFF OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder})

# libnvidia-ml.so.1, apart so that either can be missing.
add_library(covey_stand_in_nvml SHARED stand_in/nvml.cpp)
set_target_properties(covey_stand_in_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder}-nvml)

add_library(covey_stand_in_clock SHARED stand_in/clock.cpp)
set_target_properties(covey_stand_in_clock PROPERTIES OUTPUT_NAME clock LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder}-clock)

covey_add_simd(covey_sixteen_lanes sixteen_lanes kSixteenLanes 16 -Wno-psabi -O1)

add_library(covey_trials STATIC support/reference_network.cpp support/trial.cpp)
target_include_directories(covey_trials PUBLIC .)
target_link_libraries(covey_trials PUBLIC covey_engine_cpu GTest::gtest)
target_compile_options(covey_trials PRIVATE ${COVEY_HOT_FLAGS})

file(GLOB sources CONFIGURE_DEPENDS support/backends.cpp engine/*.cpp unit/*.cpp)
add_executable(covey_tests ${sources})
covey_compile_by_folder(covey_tests)
target_compile_definitions(covey_tests PRIVATE COVEY_STORED_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")
target_link_libraries(covey_tests PRIVATE covey_trials covey_cli covey_blocks covey_sixteen_lanes covey_glibc_only GTest::gmock_main)
if(COVEY_NVCC)
  get_filename_component(toolkit ${COVEY_NVCC}/../.. ABSOLUTE)
  set_source_files_properties(unit/driver_header_check.cpp PROPERTIES COMPILE_OPTIONS "-idirafter;${toolkit}/include")
endif()

gtest_discover_tests(covey_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${stand_in_folder})

# The stand-in is a small card unless told otherwise. An H100's size cuts sums into many more parts.
add_test(NAME large_card COMMAND covey_tests --gtest_filter=*Gradients*cuda_fp32_shape2:*TrainerTest*cuda*:SelfCheck*)
set_tests_properties(large_card PROPERTIES ENVIRONMENT "LD_LIBRARY_PATH=${stand_in_folder};COVEY_STAND_IN_MULTIPROCESSORS=132")

# Apart, so that ThreadSanitizer's build needs little else.
add_executable(covey_cluster_tests cluster/coordinator_test.cpp cluster/shares_test.cpp)
target_link_libraries(covey_cluster_tests PRIVATE covey_trials covey_cluster GTest::gmock_main)
gtest_discover_tests(covey_cluster_tests TEST_PREFIX cluster. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

add_executable(predict_loading programs/predict_loading.cpp)
target_link_libraries(predict_loading PRIVATE covey_doctor)

add_subdirectory(fuzz)
add_subdirectory(protocol)

# Debian's own interpreter comes first: it is the one that sees python3-pytest and python3-numpy.
find_program(COVEY_PYTHON python3 HINTS /usr/bin REQUIRED)
string(REPLACE "," "" sanitizers "${COVEY_SANITIZE}")
file(GLOB suites CONFIGURE_DEPENDS cli/test_*.py)
foreach(suite IN LISTS suites)
  get_filename_component(name ${suite} NAME_WE)
  add_test(NAME cli.${name} COMMAND ${COVEY_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${suite})
  set_tests_properties(cli.${name} PROPERTIES ENVIRONMENT "COVEY_BUILD=${PROJECT_BINARY_DIR};COVEY_SANITIZED=$<BOOL:${sanitizers}>")
endforeach()
# The longest start first, so that none is left running alone.
set_tests_properties(cli.test_swarm_faults cli.test_ranks cli.test_site_faults cli.test_swarm PROPERTIES COST 60)
