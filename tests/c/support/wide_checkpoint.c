#include "support/wide_checkpoint.h"

#include "support/testing.h"

#include "base/file.h"
#include "base/json.h"

static void widen(cJSON *size) {
    if (cJSON_IsNumber(size) && size->valueint % 16 == 0)
        cJSON_SetNumberHelper(size, 10 * size->valuedouble);
}

static Span printed(Arena *arena, const cJSON *document) {
    char *text = cJSON_PrintUnformatted(document);
    assert_ok(arena_defer(arena, cJSON_free, text));
    return span_of(text);
}

static Span wide_config(Arena *arena, Span text) {
    cJSON *config;
    assert_ok(json_parse(arena, text, &config));
    for (cJSON *member = config->child; member; member = member->next) widen(member);
    return printed(arena, config);
}

// Returns the bytes that the tensors then take.
static size_t widen_header(cJSON *header) {
    size_t end = 0;
    cJSON_DeleteItemFromObject(header, "__metadata__");
    for (cJSON *tensor = header->child; tensor; tensor = tensor->next) {
        size_t bytes = sizeof(float);
        for (cJSON *size = json_get(tensor, "shape")->child; size; size = size->next) {
            widen(size);
            bytes *= (size_t)size->valueint;
        }
        cJSON *offset = json_get(tensor, "data_offsets")->child;
        cJSON_SetNumberHelper(offset, (double)end);
        end += bytes;
        cJSON_SetNumberHelper(offset->next, (double)end);
    }
    return end;
}

static void append_wide_weights(Arena *arena, Span file, Buffer *out) {
    uint64_t header_size, seed = 1;
    memcpy(&header_size, file.data, sizeof header_size);
    cJSON *header;
    assert_ok(json_parse(arena, (Span){file.data + sizeof header_size, header_size}, &header));
    size_t bytes = widen_header(header);
    Span text = printed(arena, header);
    header_size = text.size;
    buffer_append(out, &header_size, sizeof header_size);
    buffer_append(out, text.data, text.size);
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        buffer_append(out, &(float){random_float(&seed) / 2}, sizeof(float));
    assert_ok(out->status);
}

void write_wide_checkpoint(const char *fixture, const char *folder) {
    static const char *const names[] = {"config.json", "model.safetensors", "tokenizer.json",
                                        "tokenizer_config.json"};
    SCOPED_ARENA Arena arena = {};
    SCOPED_BUFFER Buffer weights = {};
    Span files[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_ok(file_map(&arena, path_join(&arena, fixture, names[i]), &files[i]));
    files[0] = wide_config(&arena, files[0]);
    append_wide_weights(&arena, files[1], &weights);
    files[1] = buffer_span(&weights);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        write_whole_file(path_join(&arena, folder, names[i]), files[i]);
}
