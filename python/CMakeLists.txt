# The extension module, over the library that backend.py has built in ../build. Its install is the wheel's contents.
cmake_minimum_required(VERSION 3.25)
project(weft_python LANGUAGES CXX)

cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_package(fmt REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_DOMAIN weft NB_SUPPRESS_WARNINGS native.cc)
target_include_directories(_native PRIVATE ${root}/src)
target_link_libraries(_native PRIVATE ${root}/build/bin/libweft.so fmt::fmt-header-only)
target_compile_options(_native PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_compile_definitions(_native PRIVATE WEFT_VERSION="${SKBUILD_PROJECT_VERSION}")

install(TARGETS _native DESTINATION .)
# Python and NumPy may have loaded the system's libraries already, so the bundled ones get names of their own.
install(CODE "
  file(RPATH_SET FILE \"\${CMAKE_INSTALL_PREFIX}/$<TARGET_FILE_NAME:_native>\" NEW_RPATH [[$ORIGIN/lib/weft]])
  execute_process(COMMAND [[${CMAKE_COMMAND}]] \"-DCMAKE_INSTALL_PREFIX=\${CMAKE_INSTALL_PREFIX}\"
                          -DCMAKE_INSTALL_COMPONENT=runtime -DWEFT_PRIVATE_LIBRARIES=ON
                          -P [[${root}/build/cmake_install.cmake]] OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)")
