# One library for each folder. The links below are the only ways that one folder may use another.
# ALSO lists its subfolders. AS_ONE compiles them as one unit, where each would read the same large headers.
function(covey_library folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "AS_ONE" "" "ALSO;USES;PRIVATELY")
  string(REPLACE "/" "_" name "covey_${folder}")
  list(TRANSFORM arg_ALSO PREPEND ${folder}/)
  set(folders ${folder} ${arg_ALSO})
  list(TRANSFORM folders APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${folders})
  list(FILTER sources EXCLUDE REGEX "/(simd_loops|main|old_glibc|kernel_image)\\.cpp$")
  add_library(${name} STATIC ${sources})
  if(arg_AS_ONE)
    set_target_properties(${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  else()
    covey_compile_by_folder(${name})
  endif()
  target_link_libraries(${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATELY})
  if(COVEY_PRECOMPILE AND name STREQUAL "covey_base")
    target_precompile_headers(${name} PRIVATE <algorithm> <chrono> <cmath> <filesystem> <functional> <future> <map> <numeric>
                              <set> <span> <variant> <fmt/core.h> <nlohmann/json.hpp>)
  elseif(COVEY_PRECOMPILE AND NOT name STREQUAL "covey_engine_cpu")
    target_precompile_headers(${name} REUSE_FROM covey_base)
  endif()
endfunction()

covey_library(base PRIVATELY static::utf8proc static::xxhash)
target_include_directories(covey_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
covey_library(tensor USES covey_base PRIVATELY static::hdf5_serial static::minizip)
covey_library(job USES covey_base PRIVATELY static::yaml-cpp)
covey_library(data ALSO formats images table text USES covey_tensor
              PRIVATELY static::openmp static::jpeg static::lzma static::png static::sqlite3 static::stb
                        static::tiff static::webpdemux)
covey_library(model ALSO builtin import import/keras import/torch ops USES covey_tensor)
covey_library(gpu USES covey_base PRIVATELY ${CMAKE_DL_LIBS})
covey_library(federation ALSO aggregate algorithms codecs privacy secure USES covey_tensor covey_job PRIVATELY static::openmp static::sodium)
if(COVEY_HOT_FLAGS)
  set_source_files_properties(federation/privacy/accountant.cpp PROPERTIES COMPILE_OPTIONS "${COVEY_HOT_FLAGS}"
                              SKIP_PRECOMPILE_HEADERS ON)
endif()
covey_library(engine ALSO passes USES covey_data covey_model covey_federation)
covey_library(engine/cpu USES covey_engine PRIVATELY static::openmp)
target_compile_options(covey_engine_cpu PRIVATE ${COVEY_ENGINE_FLAGS})
covey_library(engine/cuda USES covey_engine_cpu covey_gpu)
covey_library(cluster USES covey_engine PRIVATELY ${CMAKE_DL_LIBS})
covey_library(record ALSO report USES covey_federation PRIVATELY Threads::Threads)
covey_library(doctor ALSO rules USES covey_gpu)
covey_library(workers USES covey_doctor covey_federation)
covey_library(eager USES covey_engine covey_workers)
covey_library(net ALSO client gate pki secure server transport AS_ONE USES covey_federation PRIVATELY covey_messages static::sodium)
# Boost.Beast is slow to compile, so its one user stays out of the unit. Its one thread has no use for the fences
# that ThreadSanitizer cannot follow.
set_source_files_properties(net/server/metrics_page.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
covey_library(swarm USES covey_net covey_record PRIVATELY covey_messages)
covey_library(app ALSO sites statistics USES covey_cluster covey_eager covey_engine_cpu covey_engine_cuda covey_kernel_image covey_swarm)
covey_library(cli ALSO sites AS_ONE USES covey_app)

set(messages_folder ${CMAKE_CURRENT_BINARY_DIR}/messages)
file(MAKE_DIRECTORY ${messages_folder})
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/*.proto)
foreach(proto IN LISTS protos)
  cmake_path(GET proto STEM name)
  list(APPEND messages ${messages_folder}/${name}.pb.cc ${messages_folder}/${name}.grpc.pb.cc)
endforeach()
add_custom_command(
  OUTPUT ${messages}
  COMMAND ${COVEY_PROTOC} -I${PROJECT_SOURCE_DIR}/proto --cpp_out=${messages_folder} --grpc_out=${messages_folder}
          --plugin=protoc-gen-grpc=${COVEY_GRPC_PLUGIN} ${protos}
  DEPENDS ${protos} VERBATIM)
add_custom_target(covey_protos DEPENDS ${messages})
add_library(covey_messages STATIC ${messages})
add_dependencies(covey_messages covey_protos)
set_target_properties(covey_messages PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(covey_messages SYSTEM PUBLIC ${messages_folder})
target_link_libraries(covey_messages PUBLIC static::grpc++)

# These spend their time in the system and in libraries. Optimising them further only slows the build.
# At that level, GCC 12 takes an empty std::map in a braced list for an uninitialised one.
foreach(library covey_eager covey_net covey_swarm)
  target_compile_options(${library} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endforeach()
foreach(library covey_app covey_cli covey_doctor covey_eager covey_gpu covey_job covey_messages covey_net covey_swarm covey_workers)
  target_compile_options(${library} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  covey_add_simd(covey_avx512 avx512 kAvx512 16 -mavx512f -mavx512dq -mfma)
  covey_add_simd(covey_avx2 avx2 kAvx2 8 -mavx2 -mfma)
  covey_add_simd(covey_sse2 sse2 kSse2 4)
  target_link_libraries(covey_engine_cpu PRIVATE covey_avx512 covey_avx2 covey_sse2)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  covey_add_simd(covey_neon neon kNeon 4)
  target_link_libraries(covey_engine_cpu PRIVATE covey_neon)
else()
  message(FATAL_ERROR "Covey runs on x86_64 and aarch64, not on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

add_library(covey_kernel_image STATIC engine/cuda/kernel_image.cpp)
target_link_libraries(covey_kernel_image PUBLIC covey_base)
target_compile_definitions(covey_kernel_image PRIVATE COVEY_KERNELS_DESCRIPTION="${COVEY_KERNELS_DESCRIPTION}")
if(COVEY_FATBIN)
  add_dependencies(covey_kernel_image covey_fatbin)
  target_compile_definitions(covey_kernel_image PRIVATE COVEY_FATBIN="${COVEY_FATBIN}")
  set_source_files_properties(engine/cuda/kernel_image.cpp PROPERTIES OBJECT_DEPENDS ${COVEY_FATBIN})
endif()

# The templates of `covey init` are examples. The first is the default.
covey_embed_table(templates ${PROJECT_SOURCE_DIR}/examples/ .yaml synthetic fashion-mnist)
covey_embed_table(completions ${PROJECT_SOURCE_DIR}/deploy/completion/covey. "" bash fish zsh)
covey_embed(report_style ${CMAKE_CURRENT_SOURCE_DIR}/record/report/style.css)
set(python_folder ${PROJECT_SOURCE_DIR}/python)
foreach(name export_model doctor_fix doctor_proof)
  covey_embed(${name} ${python_folder}/${name}.py)
endforeach()
file(GLOB export_files RELATIVE ${python_folder} CONFIGURE_DEPENDS ${python_folder}/covey/*.py ${python_folder}/covey_export/*.py
     ${python_folder}/covey_data/*.py ${python_folder}/covey_torch/*.py)
covey_embed_table(export_files ${python_folder}/ "" ${export_files})

# The Python client and the stand-ins for other frameworks, which each run writes out for its workers.
file(GLOB_RECURSE python_files RELATIVE ${python_folder} CONFIGURE_DEPENDS ${python_folder}/covey/*.py ${python_folder}/standins/*.py)
covey_embed_table(python_files ${python_folder}/ "" ${python_files})

# For programs that must start on a machine with nothing installed.
add_library(covey_glibc_only INTERFACE)
if(NOT COVEY_SANITIZE)
  target_sources(covey_glibc_only INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/cli/old_glibc.cpp)
  target_link_options(covey_glibc_only INTERFACE -static-libstdc++ -static-libgcc LINKER:--wrap=arc4random)
endif()

add_executable(covey cli/main.cpp)
set_target_properties(covey PROPERTIES UNITY_BUILD OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(covey PRIVATE COVEY_VERSION="${PROJECT_VERSION}" COVEY_LIBRARY_VERSIONS="${COVEY_LIBRARY_VERSIONS}")
target_compile_options(covey PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(covey PRIVATE covey_cli covey_glibc_only)

foreach(target covey covey_app covey_cli covey_doctor covey_record covey_workers)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
endforeach()

add_subdirectory(cluster/plugin)

if(NOT COVEY_FATBIN)
  # Last, where it is seen, and on every build.
  add_custom_target(covey_cpu_only_notice ALL
    COMMAND ${CMAKE_COMMAND} -E echo "This build is ${COVEY_KERNELS_DESCRIPTION}. It cannot use a GPU."
    COMMAND ${CMAKE_COMMAND} -E echo "To get nvcc, install NVIDIA's CUDA toolkit, or without root:"
    COMMAND ${CMAKE_COMMAND} -E echo "  micromamba create -p ~/nvcc -c conda-forge cuda-nvcc-impl=12.9"
    COMMAND ${CMAKE_COMMAND} -E echo "  make NVCC=$HOME/nvcc/bin/nvcc"
    DEPENDS covey COMMENT "Checking for GPU support" VERBATIM)
endif()
