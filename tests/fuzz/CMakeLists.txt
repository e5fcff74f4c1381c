add_executable(covey_fuzz exports.cpp main.cpp mutate.cpp readers.cpp)
target_include_directories(covey_fuzz PRIVATE ..)
target_link_libraries(covey_fuzz PRIVATE covey_engine_cpu)
add_test(NAME fuzz COMMAND covey_fuzz ${CMAKE_CURRENT_SOURCE_DIR}/seeds)
