# runtime_test alone, for scripts/check-arm. Of its libraries only Highway need be built for the target: GoogleTest is
# compiled here, and the others are used as headers.
cmake_minimum_required(VERSION 3.25)
project(weft_arm LANGUAGES CXX)
set(root ${PROJECT_SOURCE_DIR}/../..)
include(${root}/cmake/settings.cmake)
find_package(hwy 1.3 REQUIRED)
include(${root}/cmake/targets.cmake)

set(patterns base cluster graph runtime stablehlo pjrt)
list(TRANSFORM patterns REPLACE ".+" "${root}/src/weft/\\0/*.cc")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
list(FILTER sources EXCLUDE REGEX "/base/decompressor.cc")  # It needs zlib and zstd, and no kernel needs it.
file(GLOB tests CONFIGURE_DEPENDS ${root}/tests/runtime/*.cc)
list(APPEND tests ${GOOGLETEST}/googletest/src/gtest-all.cc ${GOOGLETEST}/googlemock/src/gmock-all.cc
     ${GOOGLETEST}/googlemock/src/gmock_main.cc)
add_executable(runtime_test ${sources} ${tests})
weft_unite(runtime_test)
list(FILTER sources INCLUDE REGEX "/kernels/")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O1)
target_include_directories(runtime_test PRIVATE ${root}/src ${root}/tests)
target_include_directories(runtime_test SYSTEM PRIVATE ${GOOGLETEST}/googletest ${GOOGLETEST}/googletest/include
                           ${GOOGLETEST}/googlemock ${GOOGLETEST}/googlemock/include ${PJRT_HEADERS})
target_compile_options(runtime_test PRIVATE -O0 -idirafter${HOST_HEADERS})
target_compile_definitions(runtime_test PRIVATE FMT_HEADER_ONLY XXH_INLINE_ALL WEFT_VERSION="" WEFT_PROGRAM=""
                                                WEFT_SOURCE_DIR="${root}")
# That leaves NEON with and without BF16. The target HWY_NEON differs from the latter only in cryptography.
target_compile_definitions(runtime_test PRIVATE "HWY_DISABLED_TARGETS=(HWY_ALL_SVE|HWY_NEON)")
target_link_libraries(runtime_test PRIVATE hwy::hwy pthread dl)
