#include "kernels/kernels.h"

#ifdef __x86_64__
#define HAS_DOT_QUADS
#include "kernels/vec_avx2.h"

#define TABLE KERNELS_AVX_VNNI
#define TABLE_NAME "avx_vnni"
#include "kernels/table.inc"
#endif
