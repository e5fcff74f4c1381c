# Compiles the CUDA kernels into a fatbin. CMake's own CUDA support is not used: it would link the runtime.
# Sets COVEY_FATBIN (empty without nvcc) and COVEY_KERNELS_DESCRIPTION.

set(COVEY_CUDA_ARCHITECTURES "all" CACHE STRING "GPU architectures, such as 90 or 80,86; all; or none")
find_program(COVEY_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)

set(COVEY_KERNELS_FROM "" CACHE PATH "Another build's folder, whose kernels a cross build takes")
if(COVEY_KERNELS_FROM)
  file(READ ${COVEY_KERNELS_FROM}/kernels.txt COVEY_KERNELS_DESCRIPTION)
  set(COVEY_FATBIN ${COVEY_KERNELS_FROM}/kernels.fatbin)
  add_custom_target(covey_fatbin)
  return()
endif()

if(NOT COVEY_NVCC OR COVEY_CUDA_ARCHITECTURES STREQUAL "none")
  set(COVEY_KERNELS_DESCRIPTION "CPU-only: built without nvcc")
  return()
endif()

execute_process(COMMAND ${COVEY_NVCC} --version OUTPUT_VARIABLE nvcc_banner COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "release ([0-9]+\\.[0-9]+)" _ "${nvcc_banner}")
set(nvcc_version ${CMAKE_MATCH_1})
if(nvcc_version VERSION_LESS 12.2)
  set(COVEY_KERNELS_DESCRIPTION "CPU-only: built with nvcc ${nvcc_version}, and the kernels need 12.2 or later")
  return()
endif()

if(COVEY_CUDA_ARCHITECTURES STREQUAL "all")
  execute_process(COMMAND ${COVEY_NVCC} --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" architectures "${known}")
  list(FILTER architectures INCLUDE REGEX "^(70|75|80|86|87|89|90|[0-9][0-9][0-9])$")
else()
  string(REGEX MATCHALL "[0-9]+" architectures "${COVEY_CUDA_ARCHITECTURES}")
endif()
list(SORT architectures COMPARE NATURAL)

# The source differs only below and from sm_80, so two passes of the front end serve every GPU.
foreach(architecture IN LISTS architectures)
  if(architecture LESS 80)
    set(group older)
  else()
    set(group newer)
  endif()
  if(NOT ${group}_virtual)
    set(${group}_virtual compute_${architecture})
  endif()
  list(APPEND gencode -gencode=arch=${${group}_virtual},code=sm_${architecture})
endforeach()
# PTX, for any later GPU. It must have the tensor-core kernels, which such a GPU will ask for.
if(NOT newer_virtual)
  set(newer_virtual compute_80)
endif()
list(APPEND gencode -gencode=arch=${newer_virtual},code=${newer_virtual})

list(JOIN architectures ", sm_" listed)
set(COVEY_KERNELS_DESCRIPTION "CUDA ${nvcc_version} kernels for sm_${listed}, and PTX")
file(WRITE ${PROJECT_BINARY_DIR}/kernels.txt "${COVEY_KERNELS_DESCRIPTION}")
set(COVEY_FATBIN ${PROJECT_BINARY_DIR}/kernels.fatbin)
set(kernels_source ${PROJECT_SOURCE_DIR}/src/engine/cuda/kernels/all.cu)

add_custom_command(
  OUTPUT ${COVEY_FATBIN}
  COMMAND ${COVEY_NVCC} -fatbin -std=c++17 -O3 --threads 0 ${gencode} -Xfatbin=-compress-all
          -ccbin ${CMAKE_CXX_COMPILER} -I${PROJECT_SOURCE_DIR}/src
          -Wno-deprecated-gpu-targets -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
          "$<$<BOOL:${COVEY_WERROR}>:-Werror=all-warnings>"
          -MD -MF ${COVEY_FATBIN}.d -MT ${COVEY_FATBIN} ${kernels_source} -o ${COVEY_FATBIN}
  DEPENDS ${kernels_source}
  DEPFILE ${COVEY_FATBIN}.d
  COMMENT "Compiling ${COVEY_KERNELS_DESCRIPTION}"
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(covey_fatbin DEPENDS ${COVEY_FATBIN})
