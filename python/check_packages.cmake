# Runs first when pip builds sard, so that all that is missing is named at once.
execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/scripts/system-packages list-libraries
    OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE)

foreach(header cjson/cJSON.h csv.h curl/curl.h pb_decode.h pcre2.h utf8proc.h xxhash.h zip.h
    nettle/sha2.h)
    string(MAKE_C_IDENTIFIER ${header} name)
    find_path(folder_of_${name} ${header} PATH_SUFFIXES nanopb)
    if(NOT folder_of_${name})
        list(APPEND missing ${header})
    endif()
endforeach()
find_program(pkg_config NAMES pkg-config pkgconf)
if(NOT pkg_config)
    list(APPEND missing pkg-config)
endif()
find_package(Python QUIET COMPONENTS Interpreter Development.SABIModule)
if(NOT Python_FOUND)
    list(APPEND missing Python.h)
endif()

if(missing)
    list(JOIN missing ", " missing)
    message(FATAL_ERROR "Building sard from source needs ${missing}. On Debian and Ubuntu, run:\n"
        " sudo apt-get install pkg-config python3-dev ${packages}\n"
        "Elsewhere install their equivalents, or install sard from a wheel.")
endif()
