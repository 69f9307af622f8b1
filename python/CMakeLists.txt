# The Python package. In a checkout it is laid out in build/python; for pip, see wheel.cmake.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(sard_python MODULE USE_SABI 3.11 ${native_sources})
target_link_libraries(sard_python PRIVATE sard_static)
target_link_options(sard_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(sard_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/sard)

if(SKBUILD)
    include(wheel.cmake)
else()
    file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} sard/*.py sard/pipelines)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/sard)
    foreach(part ${parts})
        file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${part} ${CMAKE_CURRENT_BINARY_DIR}/${part}
            SYMBOLIC)
    endforeach()
endif()
