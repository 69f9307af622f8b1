// Prints a model's text as it is written: generate MODEL PROMPT MAX_NEW_TOKENS
#include <stdio.h>
#include <string.h>

#include <sard.h>

static bool show(void *stream, size_t index, sard_text piece, bool last) {
    (void)index;
    fwrite(piece.data, 1, piece.size, stream);
    if (last) fputc('\n', stream);
    return fflush(stream) == 0;
}

int main(int count, char **words) {
    if (count != 4) {
        fputs("usage: generate MODEL PROMPT MAX_NEW_TOKENS\n", stderr);
        return 2;
    }
    sard_model *model = NULL;
    sard_session *session = NULL;
    sard_results *results = NULL;
    sard_text prompt = {words[2], strlen(words[2])};
    sard_setting settings[] = {{"max_new_tokens", words[3]}, {"num_beams", "1"}};
    sard_generate_options options = {sizeof options, settings, 2, show, stdout};

    sard_status status = sard_model_open(words[1], NULL, &model);
    if (status == SARD_OK) status = sard_session_create(model, NULL, &session);
    if (status == SARD_OK) status = sard_generate(session, &prompt, 1, &options, &results);
    if (status != SARD_OK) fprintf(stderr, "%s\n", sard_last_error());
    sard_results_free(results);
    sard_session_free(session);
    sard_model_free(model);
    return status != SARD_OK;
}
