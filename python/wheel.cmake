# What a wheel holds besides the Python files.

# auditwheel copies and renames only the libraries that a file links to. So each one that sard loads
# on first use gets an empty library that links to it, and sard loads that in its place.
set_property(SOURCE ../src/formats/library.c ../src/formats/hub/settings.c
    TARGET_DIRECTORY sard_objects APPEND PROPERTY COMPILE_DEFINITIONS SARD_IN_WHEEL)
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")
foreach(title curl nettle zip)
    find_library(${title}_library ${title} REQUIRED)
    add_library(sard-${title} MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
    target_link_libraries(sard-${title} PRIVATE -Wl,--no-as-needed ${${title}_library})
    list(APPEND stand_ins sard-${title})
endforeach()

add_custom_target(wheel_contents DEPENDS sard_python sard ${stand_ins})
set_target_properties(sard_python sard ${stand_ins} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS sard_python sard ${stand_ins} DESTINATION sard COMPONENT wheel)
install(FILES _sard_command.py DESTINATION . COMPONENT wheel)
