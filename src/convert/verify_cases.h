// The two sides of a check, and the inputs that they run on.
#pragma once

#include "convert/verify.h"
#include "runtime/executor.h"

// One side of a check.
typedef struct {
    const Model *model;
    const Description *about;
    const char *name;
    bool literal; // run node by node
    Precision precision;
} Subject;

// The model that is checked, and what it is checked against, each as the options have it run.
Subject checked_subject(const Bundle *bundle, const VerifyOptions *options);
Subject reference_subject(const Bundle *bundle, const VerifyOptions *options);

static inline const char *subject_manner(const Subject *subject) {
    return subject->literal                          ? "node by node"
           : subject->precision == PRECISION_FLOAT32 ? "float32"
                                                     : "fused";
}

// A side made ready to run. Zeroed has not started; ending it gives back its weights' pages.
typedef struct {
    const Subject *subject;
    Plan *plan;
    Executor *executor;
} Turn;

Status turn_start(Turn *turn, const Subject *subject, Team *team);
void turn_end(Turn *turn);
#define SCOPED_TURN SCOPED(turn_end)

// The position, in the other's graph, of the input or output with the same role, or else with the
// same name; or -1.
int find_counterpart(const Subject *own, const char *name, const Subject *other, bool input);

// Whether convert_numbers takes it.
bool type_is_number(DataType type);

// Makes up inputs or, if the options have texts, encodes those. Set the first six members.
typedef struct {
    const Subject *subject, *reference;
    const VerifyOptions *options;
    const Tokenizer *tokenizer; // for texts
    size_t max_length;
    bool all_at_once; // makes one case of the texts, if they can be padded
    size_t done;      // cases, or texts
    Encoder *encoder;
} CaseMaker;

void case_maker_free(CaseMaker *maker);
#define SCOPED_CASE_MAKER SCOPED(case_maker_free)

bool case_maker_has_more(const CaseMaker *maker);
// A tensor for each of the subject's inputs, in the arena.
Status case_maker_next(CaseMaker *maker, Arena *arena, Tensor **inputs);

// The same case for the reference. A mask or type ids that only it takes get their neutral values.
Status reference_inputs(const Subject *subject, const Tensor *inputs, const Subject *reference,
                        Arena *arena, Tensor **mapped);
