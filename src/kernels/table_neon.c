#include "kernels/kernels.h"

#ifdef __aarch64__
#include "kernels/vec_neon.h"

#define TABLE KERNELS_NEON
#define TABLE_NAME "neon"
#include "kernels/table.inc"
#endif
