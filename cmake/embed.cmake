# Run with -P, it writes OUTPUT: a C++ file that defines NAME, a std::string_view in NAMESPACE, as the text of FILES.
if(CMAKE_SCRIPT_MODE_FILE)
  set(text "")
  foreach(file ${FILES})
    file(READ ${file} part)
    string(APPEND text "${part}")
  endforeach()
  file(WRITE ${OUTPUT} "#include <string_view>\nnamespace ${NAMESPACE} {\nusing namespace std::literals;\n"
                       "extern const std::string_view ${NAME} = R\"embedded(${text})embedded\"sv;\n}\n")
  return()
endif()

# Gives the library weft_<folder> the constant weft::<folder>::<name>. The other arguments are files of that folder.
function(weft_embed folder name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/weft/${folder}/ OUTPUT_VARIABLE files)
  set(output ${PROJECT_BINARY_DIR}/embedded/${name}.cc)
  add_custom_command(OUTPUT ${output} DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DNAMESPACE=weft::${folder} -DNAME=${name}
                             "-DFILES=${files}" -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  target_sources(weft_${folder} PRIVATE ${output})
endfunction()
