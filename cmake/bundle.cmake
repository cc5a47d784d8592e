# Runs at install time, after the program and its own libraries are in place, and makes that tree stand alone.
# With WEFT_PRIVATE_LIBRARIES, as for a wheel, the bundled libraries get names of their own.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE root)
set(root "$ENV{DESTDIR}${root}")

if(CMAKE_HOST_SYSTEM_NAME STREQUAL Linux)
  # The built run paths also name folders of this machine.
  file(RPATH_SET FILE "${root}/bin/weft" NEW_RPATH "$ORIGIN/../lib/weft")
  foreach(library weft weft_arrow weft_sound)
    file(RPATH_SET FILE "${root}/lib/weft/lib${library}.so" NEW_RPATH "$ORIGIN")
  endforeach()
  if(WEFT_PRIVATE_LIBRARIES)
    set(private --private)
  endif()
  execute_process(COMMAND python3 ${scripts}/bundle.py ${private} ${root} ${built} COMMAND_ERROR_IS_FATAL ANY)
endif()

# Where the shells look, beside a bin/ that they know.
if(NOT WEFT_PRIVATE_LIBRARIES)
  set(shells bash zsh fish)
  set(files bash-completion/completions/weft zsh/site-functions/_weft fish/vendor_completions.d/weft.fish)
  foreach(shell file IN ZIP_LISTS shells files)
    execute_process(COMMAND ${root}/bin/weft completion ${shell} OUTPUT_VARIABLE script COMMAND_ERROR_IS_FATAL ANY)
    file(WRITE "${root}/share/${file}" "${script}")
  endforeach()
endif()
