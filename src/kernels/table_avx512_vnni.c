#include "kernels/kernels.h"

#ifdef __x86_64__
#define HAS_DOT_QUADS
#include "kernels/vec_avx512.h"

#define TABLE KERNELS_AVX512_VNNI
#define TABLE_NAME "avx512_vnni"
#include "kernels/table.inc"
#endif
