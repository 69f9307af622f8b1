# The same targets serve libFuzzer, which needs clang, and the replay of its findings.
add_library(fuzz_targets OBJECT folder.c models.c targets.c texts.c wrappers.c)
target_include_directories(fuzz_targets PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(fuzz_targets PUBLIC TESTS="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(fuzz_targets PUBLIC sard_static)
target_link_options(fuzz_targets PUBLIC LINKER:--wrap=file_map,--wrap=file_release_pages
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign)

add_executable(test_findings test_findings.c)
target_link_libraries(test_findings PRIVATE fuzz_targets test_support)
add_test(NAME test_findings COMMAND test_findings)

add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.c mutate.c)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# clang takes minutes to instrument a table of kernels, and they parse nothing. The fuzzers run the
# plain one, with its addresses checked.
if(SARD_SANITIZE MATCHES fuzzer)
    file(GLOB tables ${PROJECT_SOURCE_DIR}/src/kernels/table_*.c)
    foreach(table ${tables})
        set(options -fno-sanitize=all -O0)
        if(table MATCHES table_plain)
            set(options -fno-sanitize=all -fsanitize=address)
        endif()
        set_property(SOURCE ${table} TARGET_DIRECTORY sard_objects APPEND
            PROPERTY COMPILE_OPTIONS ${options})
    endforeach()
    # gcc's name, by which arenas and the pool let the sanitizer see their parts.
    target_compile_definitions(sard_objects PRIVATE __SANITIZE_ADDRESS__)
endif()
