// Text to token ids and back, with the results of transformers' AutoTokenizer.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/memory.h"

// Immutable once loaded, so threads may share one.
typedef struct Tokenizer Tokenizer;
struct Source;

// ---- Loading and saving. A tokenizer lives until its arena is freed, and borrows nothing.
// `model_type` is config.json's, or nullptr. It supplies the defaults that the files leave out.

// Reads tokenizer.json, or else the vocabulary files, and the settings beside them.
// ERR_NOT_FOUND when the source holds no tokenizer.
Status tokenizer_load(Arena *arena, struct Source *source, const char *model_type,
                      const Tokenizer **tokenizer);
// From a tokenizer.json, vocab.txt, vocab.json or SentencePiece model, told apart by extension.
// The settings beside it are read too only if it has its usual name.
Status tokenizer_load_file(Arena *arena, const char *path, const char *model_type,
                           const Tokenizer **tokenizer);
// From the texts of tokenizer.json and tokenizer_config.json. The second may be empty.
Status tokenizer_parse(Arena *arena, Span json, Span config, const char *model_type,
                       const Tokenizer **tokenizer);
// Appends those two texts. They need no other file, and no model type.
Status tokenizer_write(const Tokenizer *tokenizer, Buffer *json, Buffer *config);

// ---- The vocabulary

enum { NO_TOKEN = -1 };

typedef enum { TOKENIZER_WORDPIECE, TOKENIZER_BPE, TOKENIZER_UNIGRAM } TokenizerKind;

typedef struct {
    TokenizerKind kind;
    size_t vocabulary_size; // one more than the highest id, added tokens included
    size_t max_length;      // model_max_length; 0 when there is none
    int32_t pad_id, unk_id, bos_id, eos_id, cls_id, sep_id, mask_id; // or NO_TOKEN
    size_t special_count[2]; // how many tokens are put around one text, and around a pair
    bool truncates_left, pads_left;
    bool gives_type_ids; // transformers returns token_type_ids unasked
} TokenizerInfo;

const TokenizerInfo *tokenizer_info(const Tokenizer *tokenizer);
// As the vocabulary spells it, such as "##ing" or "Ġfilm". `data` is nullptr for an unknown id.
Span tokenizer_token(const Tokenizer *tokenizer, int64_t id);
// NO_TOKEN when there is none.
int32_t tokenizer_id(const Tokenizer *tokenizer, Span token);
// Whether skipping special tokens drops it.
bool tokenizer_is_special(const Tokenizer *tokenizer, int64_t id);

// ---- Encoding

typedef enum { TRUNCATE_LONGEST_FIRST, TRUNCATE_ONLY_FIRST, TRUNCATE_ONLY_SECOND } Truncation;

// Zeroed gives every id, with special tokens.
typedef struct {
    size_t max_length; // special tokens included; 0 for no limit
    Truncation truncation;
    size_t stride; // how many tokens a window shares with the one before
    bool no_special_tokens;
    bool offsets; // also fill `offsets` and `word_ids`, which is slower
} EncodeOptions;

typedef struct {
    uint32_t start, end;
} TokenRange;

// The arrays belong to the encoder, until its next call.
typedef struct {
    size_t count;
    const int32_t *ids;
    const uint8_t *type_ids;
    // 0 in the first text and 1 in the second. It is -1 for the special tokens put around them,
    // so `< 0` is transformers' special_tokens_mask.
    const int8_t *sequence_ids;
    // These three are nullptr unless asked for. Around the texts, ranges are empty and words -1.
    const TokenRange *offsets;      // in characters of the token's own text
    const TokenRange *byte_offsets; // the same ranges in bytes, to slice that text
    const int32_t *word_ids;
    bool truncated;
} Encoding;

// Scratch space and a cache of words, for one thread at a time. Keep it between texts.
typedef struct Encoder Encoder;

Status encoder_create(const Tokenizer *tokenizer, Encoder **encoder);
void encoder_free(Encoder *encoder);

// Encodes `text`, or a pair if `second` is not nullptr. Invalid UTF-8 is ERR_INVALID.
Status encoder_encode(Encoder *encoder, Span text, const Span *second, const EncodeOptions *options,
                      Encoding *encoding);
// The next window over what the last encoder_encode cut off, as return_overflowing_tokens gives.
// A pair needs TRUNCATE_ONLY_FIRST or TRUNCATE_ONLY_SECOND. After the last, *found is false.
Status encoder_next_window(Encoder *encoder, Encoding *encoding, bool *found);

// ---- Decoding. Each appends valid UTF-8 to `out`, and passes over unknown ids.

typedef enum {
    DECODE_SKIP_SPECIAL = 1,
    // Leaves out clean_up_tokenization_spaces, which gives convert_tokens_to_string.
    DECODE_NO_CLEAN_UP = 2,
} DecodeFlags;

Status tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count,
                        unsigned flags, Buffer *out);

// convert_tokens_to_string, for UTF-8 strings that need not be in the vocabulary.
Status tokenizer_join(const Tokenizer *tokenizer, const Span *tokens, size_t count, Buffer *out);

// Decodes one id at a time. The pieces add up to tokenizer_decode's text: what a later token could
// still change, such as half a character, is held back. Set the first two members, zero the rest.
typedef struct {
    const Tokenizer *tokenizer;
    unsigned flags;
    bool started;
    Buffer bytes, text; // held back before and after the repair of UTF-8
} Decoder;

Status decoder_push(Decoder *decoder, int32_t id, Buffer *out);
// Appends what was held back, and makes the decoder ready for another text.
Status decoder_finish(Decoder *decoder, Buffer *out);
void decoder_free(Decoder *decoder);
