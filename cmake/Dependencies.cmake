# Every library is static or header-only, so that the executable needs glibc alone.

function(covey_require found package)
  if(NOT found)
    message(FATAL_ERROR "Covey needs ${package}. On Debian or Ubuntu, `make setup` installs all that it needs.")
  endif()
endfunction()

function(covey_import_static name package)
  find_library(COVEY_LIBRARY_${name} lib${name}.a)
  covey_require("${COVEY_LIBRARY_${name}}" ${package})
  add_library(static::${name} STATIC IMPORTED GLOBAL)
  set_target_properties(static::${name} PROPERTIES IMPORTED_LOCATION ${COVEY_LIBRARY_${name}})
endfunction()

function(covey_find_header header package)
  find_path(COVEY_HEADERS_${package} ${header})
  covey_require("${COVEY_HEADERS_${package}}" ${package})
  include_directories(SYSTEM ${COVEY_HEADERS_${package}})
endfunction()

covey_import_static(z zlib1g-dev)
covey_import_static(minizip libminizip-dev)
covey_import_static(xxhash libxxhash-dev)
covey_import_static(yaml-cpp libyaml-cpp-dev)
target_link_libraries(static::minizip INTERFACE static::z)

covey_find_header(CLI/CLI.hpp libcli11-dev)
covey_find_header(fmt/core.h libfmt-dev)
covey_find_header(nlohmann/json.hpp nlohmann-json3-dev)
covey_find_header(Random123/philox.h librandom123-dev)

find_package(Threads REQUIRED)

add_library(static::openmp INTERFACE IMPORTED GLOBAL)
target_compile_options(static::openmp INTERFACE -fopenmp)
target_link_libraries(static::openmp INTERFACE -l:libgomp.a Threads::Threads ${CMAKE_DL_LIBS})
