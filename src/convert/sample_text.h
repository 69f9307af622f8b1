// Built-in English. The text that sets scales is never the text that measures them.
#pragma once

#include "tasks/tasks.h"

// Sentences and short passages, to measure a quantized model on.
Texts measuring_texts(void);

// The first words of sentences, for a language model to continue while its head is watched.
Texts sampling_prompts(void);

// Short sentences, for an encoder to read while its products are watched.
Texts sampling_sentences(void);
