# Compiles the CPU's inner loops for one instruction set, as the table `table` in the objects of `target`.
# The remaining arguments are compiler flags.
function(covey_add_simd target name table lanes)
  add_library(${target} OBJECT ${PROJECT_SOURCE_DIR}/src/engine/cpu/simd_loops.cpp)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(${target} PRIVATE covey_base)
  target_compile_definitions(${target} PRIVATE COVEY_SIMD_NAME="${name}" COVEY_SIMD_TABLE=${table}
                                               COVEY_SIMD_LANES=${lanes})
  target_compile_options(${target} PRIVATE -ffp-contract=fast -fno-trapping-math -fno-math-errno ${COVEY_HOT_FLAGS}
                                           ${COVEY_ENGINE_FLAGS} ${ARGN})
endfunction()
