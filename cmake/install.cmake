# What `cmake --install` gives. Each file finds the others by relative paths, so any prefix works.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# An archive hides nothing, so its objects are first joined into one, where all names but the
# header's become local.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    set(join_flags -flinker-output=nolto-rel) # or objects built with -flto would stay uncompiled
elseif(CMAKE_C_COMPILER_TARGET)
    set(join_flags --target=${CMAKE_C_COMPILER_TARGET} -fuse-ld=lld)
endif()
add_custom_command(OUTPUT sard.o
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib ${join_flags} $<TARGET_OBJECTS:sard_objects> -o joined.o
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden joined.o sard.o
    BYPRODUCTS joined.o
    DEPENDS sard_objects $<TARGET_OBJECTS:sard_objects>
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(sard_archive STATIC sard.o)
set_target_properties(sard_archive PROPERTIES OUTPUT_NAME sard EXPORT_NAME static LINKER_LANGUAGE C)
target_link_libraries(sard_archive INTERFACE ${dependency_flags})
set_target_properties(sard_shared PROPERTIES EXPORT_NAME sard)

install(TARGETS sard)
install(TARGETS sard_shared sard_archive EXPORT sard
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/sard.h TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sard)
write_basic_package_version_file(sard-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT sard NAMESPACE sard:: FILE sard-config.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/sard-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_libraries
    ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN dependency_flags " " private_libraries)
configure_file(cmake/sard.pc.in sard.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sard.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    set(script ${PROJECT_SOURCE_DIR}/scripts/man-page)
    add_custom_command(OUTPUT sard.1
        COMMAND ${script} sard.1 ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:sard>
        DEPENDS sard ${script} VERBATIM)
    add_custom_target(man_page ALL DEPENDS sard.1)
    install(FILES ${PROJECT_BINARY_DIR}/sard.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
