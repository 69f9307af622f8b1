// Labels a text: classify MODEL TEXT
#include <stdio.h>
#include <string.h>

#include <sard.h>

int main(int count, char **words) {
    if (count != 3) {
        fputs("usage: classify MODEL TEXT\n", stderr);
        return 2;
    }
    sard_model *model = NULL;
    sard_session *session = NULL;
    sard_results *results = NULL;
    sard_text text = {words[2], strlen(words[2])};

    sard_status status = sard_model_open(words[1], NULL, &model);
    if (status == SARD_OK) status = sard_session_create(model, NULL, &session);
    if (status == SARD_OK) status = sard_classify(session, &text, NULL, 1, NULL, &results);
    if (status == SARD_OK) {
        const sard_item *best = sard_results_item(results, 0, 0);
        printf("%s %.4f\n", best->label.data, best->score);
    } else {
        fprintf(stderr, "%s\n", sard_last_error());
    }
    sard_results_free(results);
    sard_session_free(session);
    sard_model_free(model);
    return status != SARD_OK;
}
