// The machine's IntegerLinear, which is Linear on the integer tiles. Its inputs are these, with the
// last four repeated for each output. All but x and the weights may be omitted.
//
// A float x is conditioned by the shift, the scale and the attribute `rotate`, which is the size of
// a block or 0, and then quantized row by row. An x of bytes has its zero point and its scale in
// their place. Weights of bytes have scales and zero points, for all or for each column. Float
// weights are narrowed to int16.
#pragma once

enum {
    INTEGER_X,
    INTEGER_RESIDUAL,
    INTEGER_SHIFT,
    INTEGER_SCALE,
    INTEGER_WEIGHT,
    INTEGER_BIAS,
    INTEGER_WEIGHT_SCALE,
    INTEGER_WEIGHT_ZERO,
    INTEGER_INPUTS,
};

enum { INTEGER_INPUTS_EACH = INTEGER_INPUTS - INTEGER_WEIGHT, MAX_INTEGER_PROJECTIONS = 4 };
