# Where a target is built in unity mode, each of its folders becomes one translation unit. The
# sanitizer build and the linter use that to read the libraries' headers once a folder.
function(sparseline_group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  # Highway includes this one again for each instruction set.
  list(FILTER sources EXCLUDE REGEX "cpu/kernels\\.cpp$")
  foreach(source IN LISTS sources)
    get_filename_component(source "${source}" ABSOLUTE)
    get_filename_component(folder "${source}" DIRECTORY)
    get_filename_component(folder "${folder}" NAME)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()
