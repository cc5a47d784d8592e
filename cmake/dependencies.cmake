find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
# glibc has iconv built in, but where GNU libiconv is installed (as in conda) its header comes first.
find_library(ICONV_LIBRARY iconv)
if(ICONV_LIBRARY)
  set(iconv ${ICONV_LIBRARY})
endif()
if(WEFT_TESTS)
  find_package(GTest REQUIRED)
  find_package(httplib REQUIRED)
  enable_testing()
endif()

# Kernels are compiled for the baseline, AVX2, AVX-512, and AVX-512 with VNNI and then with BF16 too (which Highway calls
# DL and ZEN4); on Arm, for NEON with and without BF16. Each further target would only lengthen the build.
find_package(hwy 1.2 REQUIRED)
add_library(weft_highway INTERFACE)
target_link_libraries(weft_highway INTERFACE hwy::hwy)
target_compile_definitions(weft_highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)")
