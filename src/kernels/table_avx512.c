#include "kernels/kernels.h"

#ifdef __x86_64__
#include "kernels/vec_avx512.h"

#define TABLE KERNELS_AVX512
#define TABLE_NAME "avx512"
#include "kernels/table.inc"
#endif
