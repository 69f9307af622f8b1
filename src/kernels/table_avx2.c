#include "kernels/kernels.h"

#ifdef __x86_64__
#include "kernels/vec_avx2.h"

#define TABLE KERNELS_AVX2
#define TABLE_NAME "avx2"
#include "kernels/table.inc"
#endif
