# net, swarm and workers in one process, in fake time and with no gRPC thread.
file(GLOB sources CONFIGURE_DEPENDS *.cpp fakes/*.cpp)
add_executable(covey_protocol_tests ${sources})
covey_compile_by_folder(covey_protocol_tests)
set_target_properties(covey_protocol_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(covey_protocol_tests PRIVATE ..)
target_compile_options(covey_protocol_tests PRIVATE $<$<CONFIG:Release>:-O1> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_link_libraries(covey_protocol_tests PRIVATE covey_swarm covey_workers covey_messages GTest::gmock_main)

# The fake clock takes the place of these symbols. It needs std::thread::_State, which GCC 13 makes private.
set_source_files_properties(fakes/fake_time.cpp PROPERTIES COMPILE_OPTIONS -fno-access-control)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS fakes/fake_time.cpp)
file(READ fakes/fake_time.cpp text)
string(REGEX MATCHALL "\nCOVEY_WRAP[^\"]*\"[^\"]*" wrapped "${text}")
list(TRANSFORM wrapped REPLACE ".*\"" "LINKER:--wrap=")
target_link_options(covey_protocol_tests PRIVATE ${wrapped})

gtest_discover_tests(covey_protocol_tests TEST_PREFIX protocol. DISCOVERY_MODE PRE_TEST)
