# A project of its own, which uses an installed Weft or, with -DWEFT_GIT=URL, fetches and builds one.
cmake_minimum_required(VERSION 3.25)
project(weft_examples LANGUAGES CXX)

if(WEFT_GIT)
  set(WEFT_GIT_TAG main CACHE STRING "The branch, tag or commit to fetch")
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY ${WEFT_GIT} GIT_TAG ${WEFT_GIT_TAG})
  FetchContent_MakeAvailable(weft)
else()
  find_package(weft 0.1 REQUIRED)
endif()

foreach(name architecture objective embed)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE weft::weft)
endforeach()
