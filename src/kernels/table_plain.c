#include "kernels/vec_plain.h"

#define TABLE KERNELS_PLAIN
#define TABLE_NAME "plain"
#include "kernels/table.inc"
