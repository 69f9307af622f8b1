// What Linear and IntegerLinear do about the host's DraftMode.
#pragma once

#include "kernels/kernels.h"
#include "ops/operator.h"

// Both start with x and a residual, and have each output's bias right after its weight.
typedef struct {
    int first_weight, inputs_each;
    Activation activation;
} LinearForm;

// Sets `ran` if the outputs came from drafts. Otherwise they are the caller's to compute.
Status draft_linear(OpCall *call, LinearForm form, bool *ran);
