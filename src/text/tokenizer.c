#include "text/parts.h"

const char *const named_token_keys[NAMED_TOKEN_COUNT] = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

const char *const model_names[3] = {"WordPiece", "BPE", "Unigram"};

const TokenizerInfo *tokenizer_info(const Tokenizer *tokenizer) {
    return &tokenizer->info;
}

Span tokenizer_token(const Tokenizer *tokenizer, int64_t id) {
    const AddedToken *added = added_token_with_id(&tokenizer->added, id);
    return added ? added->spelling : vocabulary_token(&tokenizer->model.vocabulary, (size_t)id);
}

int32_t tokenizer_id(const Tokenizer *tokenizer, Span token) {
    const AddedToken *added = added_token_named(&tokenizer->added, token);
    return added ? added->id : vocabulary_find(&tokenizer->model.vocabulary, token);
}

bool tokenizer_is_special(const Tokenizer *tokenizer, int64_t id) {
    const AddedToken *added = added_token_with_id(&tokenizer->added, id);
    return added && added->special;
}
