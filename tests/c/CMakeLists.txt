# Each test_*.c is a program; the files in support/ serve them all.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(test_support PUBLIC FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_libraries(test_support PUBLIC sard_static PkgConfig::CMOCKA)

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE test_support)
    add_test(NAME ${name} COMMAND ${name})
endforeach()

# This test counts the library's calls to the allocator.
target_link_options(test_warm_steps PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign)

# What tests/arm runs under an emulator: the kernels, and code that leans on the page size or on the
# sign of char.
set(emulated test_attention test_base test_convolution test_draft test_integers test_maths
    test_packing test_product test_slabs test_tokenizers)
add_custom_target(arm_tests)
add_dependencies(arm_tests sard ${emulated})
set_tests_properties(${emulated} PROPERTIES LABELS arm)

# These run again over a `base` that sees no Linux, and only the declarations of POSIX.
file(GLOB base_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/base/*.c)
add_library(posix_base OBJECT ${base_sources})
target_link_libraries(posix_base PUBLIC test_support)
target_compile_options(posix_base PRIVATE -U__linux__ -U_GNU_SOURCE -D_XOPEN_SOURCE=700)
foreach(name test_base test_packing test_slabs test_team)
    add_executable(${name}_posix ${name}.c)
    target_link_libraries(${name}_posix PRIVATE posix_base)
    add_test(NAME ${name}_posix COMMAND ${name}_posix)
endforeach()
