// RoBERTa with another tokenizer.
#include "families/encoder.h"

const Family xlm_roberta_family = {"xlm-roberta", "roberta", build_roberta, roberta_first_position};
