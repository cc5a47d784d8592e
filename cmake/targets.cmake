# The sources of a directory are compiled as one unit, which shares the work on headers and templates between them. So
# names that are private to a file must differ within a directory. Kernels, which include themselves, and model
# families, which use the same names, stay apart.
function(weft_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/kernels/|/src/weft/models/")
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(GET directory FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# tests/<folder> becomes one test program, <folder>_test.
function(weft_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS tests/${folder}/*.cc)
  if(NOT WEFT_TESTS OR NOT sources)
    return()
  endif()
  add_executable(${folder}_test EXCLUDE_FROM_ALL ${sources})
  weft_unite(${folder}_test)
  target_include_directories(${folder}_test PRIVATE tests)
  target_compile_options(${folder}_test PRIVATE -O0)  # Tests spend their time in the libraries, and this halves the build.
  target_compile_definitions(${folder}_test PRIVATE WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                    WEFT_PROGRAM="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weft")
  target_link_libraries(${folder}_test PRIVATE ${ARGN} nlohmann_json::nlohmann_json GTest::gmock_main)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  add_dependencies(tests ${folder}_test)
endfunction()
add_custom_target(tests)

# What the tests of one folder link besides its library.
function(weft_test_libraries folder)
  if(TARGET ${folder}_test)
    target_link_libraries(${folder}_test PRIVATE ${ARGN})
  endif()
endfunction()

# tests/fuzz/<name>_fuzz.cc becomes the libFuzzer program <name>_fuzz; the arguments are what they all link. Other
# builds compile them with the tests, so that they keep up with the code and the linter knows their flags.
function(weft_fuzzers)
  if(NOT WEFT_TESTS)
    return()
  endif()
  add_library(fuzz_driver OBJECT EXCLUDE_FROM_ALL tests/fuzz/driver.cc)
  target_include_directories(fuzz_driver PUBLIC tests)
  target_compile_definitions(fuzz_driver PRIVATE WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(fuzz_driver PUBLIC ${ARGN} PRIVATE GTest::gmock)
  file(GLOB sources CONFIGURE_DEPENDS tests/fuzz/*_fuzz.cc)
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    if(WEFT_FUZZ)
      add_executable(${name} ${source})
      target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    else()
      add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
      target_compile_options(${name} PRIVATE -O0)
      add_dependencies(tests ${name})
    endif()
    target_link_libraries(${name} PRIVATE fuzz_driver)
  endforeach()
endfunction()

# src/weft/<folder> becomes the library weft_<folder>; the other arguments are what it links.
function(weft_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/weft/${folder}/*.cc)
  add_library(weft_${folder} STATIC ${sources})
  weft_unite(weft_${folder})
  target_include_directories(weft_${folder} PUBLIC src)
  target_link_libraries(weft_${folder} ${ARGN})
  list(FILTER sources INCLUDE REGEX "/kernels/")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
  weft_tests(${folder} weft_${folder})
endfunction()

# src/weft/<folder> becomes libweft_<folder>.so, beside the programs that load it. It may use only what Weft's headers
# define inline.
function(weft_module folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/weft/${folder}/*.cc)
  add_library(weft_${folder} MODULE ${sources})
  weft_unite(weft_${folder})
  target_include_directories(weft_${folder} PRIVATE src)
  target_link_libraries(weft_${folder} PRIVATE ${ARGN})
  set_target_properties(weft_${folder} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  add_dependencies(weft_base weft_${folder})
endfunction()

function(weft_program name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/weft/${folder}/*.cc)
  add_executable(${name} ${sources})
  weft_unite(${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(tests ${name})
  weft_tests(${folder} ${ARGN})
endfunction()

# Built on request, and with the tests so that it keeps up with the code.
function(weft_benchmark name source)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(tests ${name})
endfunction()
