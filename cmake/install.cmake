# The components are `runtime` and `development`. docs/install.md has the tree, which can be moved: its paths are fixed
# and relative, so it does not follow GNUInstallDirs.
include(CMakePackageConfigHelpers)

# As files: install(TARGETS) would pad the built run paths with an empty entry, which means the current folder.
set_property(TARGET weft APPEND PROPERTY BUILD_RPATH "$ORIGIN/../lib/weft")
install(PROGRAMS $<TARGET_FILE:weft> DESTINATION bin COMPONENT runtime)
install(PROGRAMS $<TARGET_FILE:weft_shared> $<TARGET_FILE:weft_arrow> $<TARGET_FILE:weft_sound> DESTINATION lib/weft
        COMPONENT runtime)
install(DIRECTORY configs scripts/plugins DESTINATION share/weft COMPONENT runtime)
install(PROGRAMS scripts/install-plugin DESTINATION share/weft COMPONENT runtime)
install(FILES LICENSE README.md DESTINATION share/weft COMPONENT runtime)
install(DIRECTORY docs DESTINATION share/weft COMPONENT runtime)
install(CODE "
  set(scripts [[${PROJECT_SOURCE_DIR}/scripts]])
  set(built [[$<TARGET_FILE:weft_shared>]] [[$<TARGET_FILE:weft_arrow>]] [[$<TARGET_FILE:weft_sound>]])
  include([[${PROJECT_SOURCE_DIR}/cmake/bundle.cmake]])" COMPONENT runtime)

# The headers that weft.h and extend.h reach, and those of fmt, which they include.
foreach(folder base config graph models nn)
  install(DIRECTORY src/weft/${folder} DESTINATION include/weft COMPONENT development
          FILES_MATCHING PATTERN *.h PATTERN keys.def)
endforeach()
install(FILES src/weft/weft.h src/weft/extend.h DESTINATION include/weft COMPONENT development)
install(FILES src/weft/train/methods/method.h DESTINATION include/weft/train/methods COMPONENT development)
get_target_property(fmt_headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
install(DIRECTORY ${fmt_headers}/fmt DESTINATION include/weft/bundled COMPONENT development)
install(DIRECTORY examples DESTINATION share/weft COMPONENT development PATTERN build EXCLUDE)
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake DESTINATION lib/cmake/weft
        COMPONENT development)
