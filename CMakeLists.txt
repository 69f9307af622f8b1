cmake_minimum_required(VERSION 4.4)
project(sard VERSION 0.1.0 LANGUAGES C)

set(least_GNU 16)
set(least_Clang 22)
if(CMAKE_C_COMPILER_VERSION VERSION_LESS "${least_${CMAKE_C_COMPILER_ID}}")
    message(FATAL_ERROR "sard needs GCC ${least_GNU} or Clang ${least_Clang}, but ${CMAKE_C_COMPILER} "
        "is version ${CMAKE_C_COMPILER_VERSION}. Name another with CC, in a new build folder.")
endif()

option(SARD_TESTS "Build the C tests" OFF)
option(SARD_PYTHON "Build the Python package, as pip and the tests do anyway" OFF)
set(SARD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1 -ftree-vectorize")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Implicit contraction would let the compiler change which bits a sum has.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wvla
    -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral
    -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE SARD_VERSION_TEXT="${PROJECT_VERSION}")
if(SARD_SANITIZE)
    set(CMAKE_C_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer")
    add_compile_options(-fsanitize=${SARD_SANITIZE} -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${SARD_SANITIZE})
endif()

include(cmake/dependencies.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
add_library(sard_objects OBJECT ${library_sources})
target_include_directories(sard_objects PUBLIC include PRIVATE src)
target_link_libraries(sard_objects PUBLIC sard_dependencies)
include(cmake/kernels.cmake)

add_library(sard_shared SHARED)
add_library(sard_static STATIC) # shows its internal names, so it is not the one that is installed
target_link_libraries(sard_shared PRIVATE sard_objects)
target_link_libraries(sard_static PUBLIC sard_objects)
target_link_options(sard_shared PRIVATE LINKER:--exclude-libs,ALL)
target_include_directories(sard_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(sard_static PROPERTIES OUTPUT_NAME sard_internal)
set_target_properties(sard_shared PROPERTIES OUTPUT_NAME sard VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR})

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(sard ${command_sources})
target_link_libraries(sard PRIVATE sard_static)

# For bench/threads.py.
add_executable(sard_serial_clock EXCLUDE_FROM_ALL ${command_sources} bench/serial_clock.c)
target_include_directories(sard_serial_clock PRIVATE src)
target_link_libraries(sard_serial_clock PRIVATE sard_static)
target_link_options(sard_serial_clock PRIVATE
    LINKER:--wrap=seconds_now,--wrap=team_for,--wrap=team_for_ranges)

# A wheel has its own layout.
if(NOT SKBUILD AND NOT SARD_SANITIZE)
    include(cmake/install.cmake)
endif()

if(SARD_PYTHON OR SKBUILD OR (SARD_TESTS AND NOT SARD_SANITIZE AND NOT CMAKE_CROSSCOMPILING))
    add_subdirectory(python)
endif()

if(SARD_TESTS)
    enable_testing()
    add_subdirectory(tests/c)
    add_subdirectory(tests/fuzz)
endif()
