# Only the tables get instruction set flags: all other code must run on any processor.
option(SARD_EMULATE_AVX512 "Compile the AVX-512 and VNNI kernels over SIMDe, to test them with AVX2"
    OFF)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(avx2_flags -mavx2 -mfma -mf16c -mprfchw)
    set(avx_vnni_flags ${avx2_flags} -mavxvnni)
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    set(avx512_vnni_flags ${avx512_flags} -mavx512vnni)
    if(SARD_EMULATE_AVX512)
        # The dot products wrap, as the instructions do, and SIMDe spells them with signed sums.
        foreach(table avx_vnni avx512 avx512_vnni)
            set(${table}_flags ${avx2_flags} -O1 -fwrapv -Wno-psabi -DSARD_EMULATE_AVX512)
        endforeach()
        set_source_files_properties(src/kernels/kernels.c
            PROPERTIES COMPILE_DEFINITIONS SARD_EMULATE_AVX512)
    endif()
    set(tables avx2 avx_vnni avx512 avx512_vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    # Scheduling before registers are assigned makes GCC spill the sums of a tile.
    set(neon_flags $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
    set(neon_dot_flags ${neon_flags} -march=armv8.2-a+dotprod)
    set(tables neon neon_dot)
endif()

# Even a debug build optimises them, as they are far too slow otherwise.
foreach(table ${tables})
    list(PREPEND ${table}_flags $<$<CONFIG:Debug>:-O2> $<$<CONFIG:Debug>:-ftree-vectorize>)
    set_source_files_properties(src/kernels/table_${table}.c
        PROPERTIES COMPILE_OPTIONS "${${table}_flags}")
endforeach()
