# The sources of one folder compile as one unit. Most of a file's time goes into the standard headers and their
# templates, so this makes a build, and clang-tidy, several times faster. The price is that names in the unnamed
# namespaces of a folder must differ. -DCMAKE_UNITY_BUILD=OFF compiles each file apart.
option(CMAKE_UNITY_BUILD "Compile each folder as one unit" ON)

# GCC takes each source of a unit for a header, in which a class must not hold a type of an unnamed namespace.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# A source with compile options of its own stays apart.
function(covey_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()
