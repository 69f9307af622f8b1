find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

pkg_check_modules(LINKED REQUIRED IMPORTED_TARGET libcjson libutf8proc libpcre2-8)
find_library(NANOPB_LIBRARY protobuf-nanopb REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

# Only their headers are used here. xxHash is inlined; the others are loaded on first use, so that
# they cost other commands no start-up time.
pkg_check_modules(HEADERS REQUIRED libxxhash libcurl nettle libzip)

add_library(sard_dependencies INTERFACE)
target_include_directories(sard_dependencies SYSTEM INTERFACE ${HEADERS_INCLUDE_DIRS})
target_link_libraries(sard_dependencies INTERFACE PkgConfig::LINKED ${NANOPB_LIBRARY}
    ${CSV_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} m)

# The same as linker flags, for the users of the installed static library.
set(dependency_flags ${LINKED_LDFLAGS})
foreach(library ${NANOPB_LIBRARY} ${CSV_LIBRARY})
    cmake_path(GET library PARENT_PATH folder)
    if(NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
        list(APPEND dependency_flags -L${folder})
    endif()
endforeach()
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE dl_flags)
list(APPEND dependency_flags -lprotobuf-nanopb -lcsv -pthread ${dl_flags} -lm)
