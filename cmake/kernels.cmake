# Only the tables get instruction set flags: all other code must run on any processor.
option(SARD_EMULATE_AVX512 "Compile the AVX-512 kernels over SIMDe, to test them with AVX2" OFF)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(avx2_flags -mavx2 -mfma -mf16c -mprfchw)
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    if(SARD_EMULATE_AVX512)
        set(avx512_flags ${avx2_flags} -O1 -Wno-psabi)
        set_source_files_properties(src/kernels/kernels.c src/kernels/table_avx512.c
            PROPERTIES COMPILE_DEFINITIONS SARD_EMULATE_AVX512)
    endif()
    set_source_files_properties(src/kernels/table_avx2.c PROPERTIES COMPILE_OPTIONS "${avx2_flags}")
    set_source_files_properties(src/kernels/table_avx512.c
        PROPERTIES COMPILE_OPTIONS "${avx512_flags}")
endif()
