#include "arguments.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "process.h"

typedef enum {
    SWITCH,   // bool
    STRING,   // const char *
    COUNT,    // size_t, above zero
    NUMBER,   // Number, not negative
    REPEATED, // Strings, one from each use
    LISTED,   // Strings, between commas
    SETTING,  // Settings: one of the flag's name, or with a value of NAME=VALUE any
} FlagKind;

typedef struct {
    const char *name, *value;
    FlagKind kind;
    size_t offset;
    const char *help;
} Flag;

#define AT(member) offsetof(Arguments, member)

static const Flag flags[] = {
    {"task", "NAME", STRING, AT(task), "the task, if not the one that the model was made for"},
    {"precision", "NAME", STRING, AT(precision), "the arithmetic: float32, int16 or int8"},
    {"revision", "NAME", STRING, AT(revision), "a branch, tag or commit of a hub model"},
    {"weights", "PATH", STRING, AT(weights), "take the weights from here"},
    {"config", "PATH", STRING, AT(config), "take config.json from here"},
    {"tokenizer", "PATH", STRING, AT(tokenizer), "take the tokenizer from here"},
    {"threads", "N", COUNT, AT(threads), "how many threads (default: all that may be used)"},
    {"json", nullptr, SWITCH, AT(json), "print lines of JSON"},
    {"output", "PATH", STRING, AT(output), "write the results here"},

    {"input", "FILE", STRING, AT(input), "read texts from a file, one a line"},
    {"column", "NAME", REPEATED, AT(columns), "read CSV or JSON Lines; twice for pairs"},
    {"pair", "TEXT", REPEATED, AT(pairs), "a second text; once for each TEXT"},
    {"query", "TEXT", STRING, AT(query), "what to rank the documents by"},
    {"question", "TEXT", STRING, AT(question), "what to ask of each context"},
    {"top", "K", COUNT, AT(top), "give the K best"},
    {"prompt", "NAME", STRING, AT(prompt), "apply one of the model's prompts"},
    {"prompt-text", "TEXT", STRING, AT(prompt_text), "put this before each text"},
    {"aggregation-strategy", "NAME", STRING, AT(aggregation_strategy),
     "simple (default), first, average, max or none"},
    {"max-length", "N", COUNT, AT(max_length), "the most tokens in a sequence"},
    {"stride", "N", COUNT, AT(stride), "tokens that neighbouring windows share"},
    {"max-answer-length", "N", COUNT, AT(max_answer_length), "in tokens (default: 15)"},
    {"allow-no-answer", nullptr, SWITCH, AT(allow_no_answer), "let the empty answer compete"},
    {"no-special-tokens", nullptr, SWITCH, AT(no_special_tokens), "add no tokens around the text"},

    {"max-new-tokens", "N", SETTING, AT(settings), "the most tokens to write"},
    {"min-new-tokens", "N", SETTING, AT(settings), "the fewest tokens to write"},
    {"min-length", "N", SETTING, AT(settings), "the fewest tokens in a sequence"},
    {"num-beams", "N", SETTING, AT(settings), "1 for greedy search"},
    {"length-penalty", "X", SETTING, AT(settings), "above 0 favours long beams"},
    {"early-stopping", "WHEN", SETTING, AT(settings), "true, false or never"},
    {"no-repeat-ngram-size", "N", SETTING, AT(settings), "forbid repeating N tokens; 0 allows it"},
    {"repetition-penalty", "X", SETTING, AT(settings), "above 1 discourages repeats"},
    {"forced-bos-token-id", "ID", SETTING, AT(settings), "the first token, or null"},
    {"forced-eos-token-id", "ID", SETTING, AT(settings), "the token at the length limit, or null"},
    {"do-sample", nullptr, SETTING, AT(settings), "draw tokens at random"},
    {"temperature", "X", SETTING, AT(settings), "with sampling: below 1 is more careful"},
    {"top-k", "K", SETTING, AT(settings), "with sampling: only the K likeliest; 0 for all"},
    {"top-p", "X", SETTING, AT(settings), "with sampling: only this share of the probability"},
    {"seed", "N", SETTING, AT(settings), "with sampling: the same seed gives the same text"},
    {"draft-tokens", "N", SETTING, AT(settings), "guess N ahead; 0 for none (default: as pays)"},
    {"set", "NAME=VALUE", SETTING, AT(settings), "any generation setting, as JSON spells it"},

    {"opset", "N", COUNT, AT(opset), "12 to 23 (default: 17)"},
    {"external-data", nullptr, SWITCH, AT(external_data), "put the weights in a second file"},
    {"search", nullptr, SWITCH, AT(search), "put the whole search in the graph"},
    {"text", nullptr, SWITCH, AT(text), "put the tokenizer in the graph"},
    {"inputs", "A,B", LISTED, AT(inputs), "the inputs to keep, in order"},
    {"rename", "OLD=NEW", REPEATED, AT(renames), "rename an input, an output or an axis"},
    {"against", "MODEL", STRING, AT(against), "the reference: a model, or an .npz file"},
    {"rtol", "X", NUMBER, AT(rtol), "relative tolerance (default: 1e-3)"},
    {"atol", "X", NUMBER, AT(atol), "absolute tolerance (default: 1e-5 of the largest value)"},
    {"quantize", nullptr, SWITCH, AT(quantize), "store the weights in int8"},
    {"max-error", "X", NUMBER, AT(max_error), "the budget of relative error (default: 0.03)"},
    {"min-agreement", "X", NUMBER, AT(min_agreement), "the same for next tokens (default: 0.95)"},

    {"outputs", "A,B", LISTED, AT(outputs), "the outputs to compute"},
    {"no-rewrites", nullptr, SWITCH, AT(no_rewrites), "run the nodes one by one, as written"},
    {"tensor", "NAME=VALUE", REPEATED, AT(tensors), "an input, as for sard run"},
    {"shape", "NAME=SIZES", REPEATED, AT(shapes), "size a made-up input (x=1x3x8x8) or an axis"},
    {"one-at-a-time", nullptr, SWITCH, AT(one_at_a_time), "one call for each text"},
    {"rounds", "N", COUNT, AT(rounds), "how often to repeat (default: for two seconds)"},
    {"profile", nullptr, SWITCH, AT(profile), "show the time per operator"},
    {"load", nullptr, SWITCH, AT(load), "time opening plus the first answer"},
    {"checkpoint", "MODEL", STRING, AT(checkpoint), "with --load, time this checkpoint too"},
};

static const Flag *find_flag(const char *name, size_t length) {
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (strlen(flags[i].name) == length && memcmp(flags[i].name, name, length) == 0)
            return &flags[i];
    return nullptr;
}

// Steps through the flags that a command names; nullptr at the end.
static const Flag *next_flag(const char **names) {
    size_t length = strcspn(*names, " ");
    const char *name = *names;
    *names += length + (length > 0);
    return find_flag(name, length);
}

static bool takes_flag(const Command *command, const Flag *flag) {
    const char *names = command->flags;
    for (const Flag *own; (own = next_flag(&names));)
        if (own == flag) return true;
    return false;
}

static void append(Strings *strings, const char *item) {
    strings->items = grow(strings->items, strings->count, sizeof *strings->items);
    strings->items[strings->count++] = item;
}

static void add_setting(Settings *settings, const Flag *flag, const char *value) {
    char *name = format_text("%s", flag->name);
    if (!flag->value) {
        value = "true";
    } else if (strchr(flag->value, '=')) {
        const char *equals = strchr(value, '=');
        if (!equals) die(EXIT_WRONG_CALL, "--%s takes NAME=VALUE, not '%s'", flag->name, value);
        name = format_text("%.*s", (int)(equals - value), value);
        value = equals + 1;
    }
    for (char *dash; (dash = strchr(name, '-'));) *dash = '_';
    settings->items = grow(settings->items, settings->count, sizeof *settings->items);
    settings->items[settings->count++] = (sard_setting){name, value};
}

static void set_flag(const Flag *flag, const char *value, Arguments *arguments) {
    void *member = (char *)arguments + flag->offset;
    char *end;
    switch (flag->kind) {
    case SWITCH: *(bool *)member = true; break;
    case STRING: *(const char **)member = value; break;
    case REPEATED: append(member, value); break;
    case SETTING: add_setting(member, flag, value); break;
    case LISTED:
        for (char *rest = format_text("%s", value); rest;) append(member, strsep(&rest, ","));
        break;
    case COUNT: {
        long long count = strtoll(value, &end, 10);
        if (*end || count < 1 || count > INT32_MAX)
            die(EXIT_WRONG_CALL, "--%s takes a whole number from 1, not '%s'", flag->name, value);
        *(size_t *)member = (size_t)count;
        if (member == &arguments->max_length) add_setting(&arguments->settings, flag, value);
        break;
    }
    case NUMBER: {
        double number = strtod(value, &end);
        if (*end || end == value || !isfinite(number) || number < 0)
            die(EXIT_WRONG_CALL, "--%s takes a number from 0, not '%s'", flag->name, value);
        *(Number *)member = (Number){true, number};
    }
    }
}

// Texts such as "-", "-1" and "-ish, at best" are not mistaken for flags.
static bool is_flag(const char *word) {
    size_t dashes = strspn(word, "-");
    return dashes >= 1 && dashes <= 2 && isalpha((unsigned char)word[dashes]) &&
           strcspn(word, "=") <= strcspn(word, " \t\n");
}

// Returns how many words it used.
static int parse_flag(const Command *command, char **words, bool *seen, Arguments *arguments) {
    const char *word = strcmp(words[0], "-o") == 0 ? "--output" : words[0];
    size_t length = strcspn(word, "=");
    const Flag *flag = word[1] == '-' ? find_flag(word + 2, length - 2) : nullptr;
    if (!flag || !takes_flag(command, flag))
        die(EXIT_WRONG_CALL, "unknown flag %.*s for %s; see sard %s --help", (int)length, word,
            command->name, command->name);
    if (seen[flag - flags] && flag->kind != REPEATED && flag->kind != LISTED &&
        flag->kind != SETTING)
        die(EXIT_WRONG_CALL, "--%s is given twice", flag->name);
    seen[flag - flags] = true;

    bool is_joined = word[length] == '=', takes_value = flag->value != nullptr;
    if (is_joined && !takes_value) die(EXIT_WRONG_CALL, "--%s takes no value", flag->name);
    const char *value = is_joined ? word + length + 1 : words[1];
    if (takes_value && (!value || (!is_joined && value[0] == '-' && is_flag(value))))
        die(EXIT_WRONG_CALL, "%s needs a value: %s", words[0], flag->value);
    set_flag(flag, value, arguments);
    return takes_value && !is_joined ? 2 : 1;
}

bool parse_arguments(const Command *command, char **words, Arguments *arguments) {
    *arguments = (Arguments){.command = command->name};
    bool seen[COUNT_OF(flags)] = {}, flags_ended = false;
    while (*words) {
        if (!flags_ended && strcmp(*words, "--") == 0) {
            flags_ended = true;
            words++;
        } else if (!flags_ended && is_flag(*words)) {
            if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0) return false;
            words += parse_flag(command, words, seen, arguments);
        } else if (!arguments->model) {
            arguments->model = *words++;
        } else {
            append(&arguments->operands, *words++);
        }
    }
    if (!arguments->model)
        die(EXIT_WRONG_CALL, "%s needs a MODEL; see sard %s --help", command->name, command->name);
    return true;
}

void print_command_help(FILE *stream, const Command *command) {
    fprintf(stream, "Usage: sard %s %s [FLAGS]\n\n%s.\n\nExamples:\n%s\nFlags:\n", command->name,
            command->operands, command->summary, command->examples);
    const char *names = command->flags;
    for (const Flag *flag; (flag = next_flag(&names));) {
        const char *letter = strcmp(flag->name, "output") == 0 ? "-o, " : "";
        const char *spelling =
            format_text("%s--%s %s", letter, flag->name, flag->value ? flag->value : "");
        fprintf(stream, "  %-28s %s\n", spelling, flag->help);
    }
}
