# Text files inside the executable. Each function writes generated/NAME.inc, for a source to include.

function(covey_raw_string path result)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  set(${result} "R\"embedded(${text})embedded\"" PARENT_SCOPE)
endfunction()

# One string.
function(covey_embed name path)
  covey_raw_string(${path} string)
  file(CONFIGURE OUTPUT generated/${name}.inc CONTENT "@string@" @ONLY)
endfunction()

# A row of {key, text} for each further argument. Its file is the key between the prefix and the suffix.
function(covey_embed_table name prefix suffix)
  foreach(key IN LISTS ARGN)
    covey_raw_string(${prefix}${key}${suffix} string)
    string(APPEND rows "{\"${key}\", ${string}},\n")
  endforeach()
  file(CONFIGURE OUTPUT generated/${name}.inc CONTENT "@rows@" @ONLY)
endfunction()
