# For find_package(weft). It defines weft::weft, and needs no other package.
if(TARGET weft::weft)
  return()
endif()
get_filename_component(_weft_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(weft::weft SHARED IMPORTED)
set_target_properties(weft::weft PROPERTIES
  IMPORTED_LOCATION "${_weft_root}/lib/weft/libweft${CMAKE_SHARED_LIBRARY_SUFFIX}"
  INTERFACE_COMPILE_DEFINITIONS FMT_HEADER_ONLY
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_weft_root}/include;${_weft_root}/include/weft/bundled")
# The system's may be older than the one that Weft was built with.
if(EXISTS "${_weft_root}/lib/weft/libstdc++.so.6")
  set_property(TARGET weft::weft PROPERTY INTERFACE_LINK_LIBRARIES "${_weft_root}/lib/weft/libstdc++.so.6")
endif()
unset(_weft_root)
