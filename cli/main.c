#include "commands.h"
#include "output.h"
#include "process.h"

#define MODEL_FLAGS "revision weights config tokenizer "
#define RUN_FLAGS "threads precision "
#define TEXT_FLAGS "input column json output " RUN_FLAGS MODEL_FLAGS
#define SEARCH_FLAGS                                                                               \
    "max-new-tokens min-new-tokens max-length min-length num-beams length-penalty early-stopping " \
    "no-repeat-ngram-size repetition-penalty forced-bos-token-id forced-eos-token-id set "
#define NATIVE_SEARCH_FLAGS "do-sample temperature top-k top-p seed draft-tokens "
#define BUDGET_FLAGS "max-error min-agreement "
#define CHECK_FLAGS "rtol atol input column json " RUN_FLAGS MODEL_FLAGS

static const Command commands[] = {
    {"export", "MODEL OUTPUT", "Write a model as an ONNX file or folder, and check it",
     "task opset external-data inputs rename output quantize " BUDGET_FLAGS
     "search text " SEARCH_FLAGS CHECK_FLAGS,
     "  sard export distilbert/distilbert-base-uncased-finetuned-sst-2-english sst2.onnx\n"
     "  sard export FacebookAI/roberta-base roberta.onnx --task fill-mask --opset 14\n"
     "  sard export ./checkpoint onnx/          # a folder that Optimum loads\n"
     "  sard export facebook/bart-large-cnn bart.onnx --search\n"
     "  sard export openai-community/gpt2 gpt2.onnx --search --text\n"
     "  sard export - copy.onnx < theirs.onnx   # load and save, unchanged\n",
     export_command},
    {"verify", "MODEL", "Compare a model's outputs with a reference",
     "against task " BUDGET_FLAGS CHECK_FLAGS,
     "  sard verify roberta.onnx --against FacebookAI/roberta-base\n"
     "  sard verify sst2.onnx --against ./checkpoint --input reviews.txt\n"
     "  sard verify theirs.onnx --against expected.npz --atol 1e-4\n",
     verify_command},
    {"optimize", "MODEL [OUTPUT]", "Shrink an ONNX file without changing its results",
     "output " CHECK_FLAGS,
     "  sard optimize theirs.onnx               # writes theirs-optimized.onnx\n"
     "  sard optimize theirs.onnx -o small.onnx\n",
     optimize_command},
    {"quantize", "MODEL [OUTPUT]", "Store the weights in int8, within an error budget",
     "output task external-data " BUDGET_FLAGS "input column json " RUN_FLAGS MODEL_FLAGS,
     "  sard quantize roberta.onnx              # writes roberta-quantized.onnx\n"
     "  sard quantize sst2.onnx small.onnx --input reviews.txt --max-error 0.01\n",
     quantize_command},
    {"classify", "MODEL [TEXT...]", "Label texts or pairs of texts", "top pair " TEXT_FLAGS,
     "  sard classify sst2.onnx \"This film is so bad\"\n"
     "  sard classify sst2.onnx --input reviews.csv --column text --json -o labels.jsonl\n"
     "  sard classify mnli.onnx \"A man eats.\" --pair \"He sleeps.\" --top 3\n",
     text_command},
    {"embed", "MODEL [TEXT...]", "Turn texts into vectors", "prompt prompt-text " TEXT_FLAGS,
     "  sard embed sentence-transformers/all-MiniLM-L6-v2 --input lines.txt -o vectors.npy\n"
     "  sard embed intfloat/e5-small-v2 --prompt-text \"query: \" \"How far is the moon?\"\n",
     text_command},
    {"rerank", "MODEL [DOCUMENT...]", "Order documents by their relevance to a query",
     "query top " TEXT_FLAGS,
     "  sard rerank cross-encoder/ms-marco-MiniLM-L6-v2 --query \"tides\" --input passages.txt\n"
     "  sard rerank ranker.onnx --input pairs.csv --column query --column passage --top 10\n",
     text_command},
    {"tag", "MODEL [TEXT...]", "Find the entities in texts",
     "aggregation-strategy stride " TEXT_FLAGS,
     "  sard tag dslim/bert-base-NER \"The Rhine flows through Basel\"\n"
     "  sard tag ner.onnx --input news.txt --aggregation-strategy first --json\n",
     text_command},
    {"answer", "MODEL [CONTEXT...]", "Cut the answer to a question out of each context",
     "question top max-length stride max-answer-length allow-no-answer " TEXT_FLAGS,
     "  sard answer squad.onnx --question \"Where is the key?\" \"The key is under the mat.\"\n"
     "  sard answer squad.onnx --input faq.jsonl --column question --column context --json\n",
     text_command},
    {"fill", "MODEL [TEXT...]", "Suggest tokens for the masks in texts", "top " TEXT_FLAGS,
     "  sard fill FacebookAI/roberta-base \"The capital of France is <mask>.\"\n"
     "  sard fill bert-base-cased \"Ice is [MASK].\" --top 3 --json\n",
     text_command},
    {"generate", "MODEL [TEXT...]", "Continue, summarise or translate texts",
     SEARCH_FLAGS NATIVE_SEARCH_FLAGS TEXT_FLAGS,
     "  sard generate gpt2 \"The best hotel in town\" --max-new-tokens 40 --do-sample --seed 1\n"
     "  sard generate t5-small \"translate English to German: Good night.\" --num-beams 4\n"
     "  sard generate facebook/bart-large-cnn --input articles.jsonl --column text --json\n",
     text_command},
    {"tokenize", "MODEL [TEXT...]", "Turn texts into token ids, without reading any weights",
     "pair max-length no-special-tokens " TEXT_FLAGS,
     "  sard tokenize roberta-base \"This film is so bad\"\n"
     "  sard tokenize sst2.onnx --input lines.txt --json   # with tokens and offsets\n",
     text_command},
    {"run", "MODEL [NAME=VALUE...]", "Run any ONNX model on tensors",
     "outputs no-rewrites json output task " RUN_FLAGS MODEL_FLAGS,
     "  sard run theirs.onnx input=ids.npy -o out/   # writes out/NAME.npy\n"
     "  sard run theirs.onnx inputs.npz scale=0.5\n"
     "  sard run sst2.onnx 'input_ids=[[101,2919,102]]' 'attention_mask=[[1,1,1]]'\n",
     run_command},
    {"inspect", "MODEL", "Describe a model and how it would run",
     "json output task precision " MODEL_FLAGS,
     "  sard inspect sst2.onnx\n"
     "  sard inspect theirs.onnx --json\n",
     inspect_command},
    {"bench", "MODEL [TEXT...]", "Time a task on texts, or a graph on tensors",
     "task one-at-a-time pair query question tensor shape no-rewrites rounds profile load "
     "checkpoint " SEARCH_FLAGS NATIVE_SEARCH_FLAGS TEXT_FLAGS,
     "  sard bench sst2.onnx --input sentences.txt --one-at-a-time\n"
     "  sard bench resnet.onnx --shape input=1x3x224x224 --profile\n"
     "  sard bench sst2.onnx \"This film is so bad\" --load --checkpoint ./checkpoint\n",
     bench_command},
};

static void print_help(FILE *stream) {
    fputs("Usage: sard COMMAND MODEL [ARGUMENTS] [FLAGS]\n\n"
          "MODEL is a hub name, a checkpoint folder, an exported folder or an .onnx file.\n"
          "Texts come as arguments, from standard input, or from --input FILE.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\nExamples:\n"
          "  sard export distilbert/distilbert-base-uncased-finetuned-sst-2-english sst2.onnx\n"
          "  sard classify sst2.onnx \"This film is so bad\"\n\n"
          "See sard COMMAND --help for flags and examples, and sard --version.\n",
          stream);
}

static void print_version(FILE *stream) {
    const char *instruction_set;
    check(sard_instruction_set(&instruction_set));
    fprintf(stream, "sard %s (%s)\n", sard_version(), instruction_set);
}

static const Command *find_command(const char *name) {
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i].name, name) == 0) return &commands[i];
    die(EXIT_WRONG_CALL, "unknown %s '%s'; see sard --help", *name == '-' ? "flag" : "command",
        name);
}

int main(int count, char **words) {
    static Arguments arguments;
    handle_signals();
    if (count < 2) die(EXIT_WRONG_CALL, "a command is needed; see sard --help");
    const char *name = words[1];
    bool wants_version = strcmp(name, "--version") == 0;
    bool wants_help = !strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help");
    if (wants_help) name = words[2];
    const Command *command = name && !wants_version ? find_command(name) : nullptr;
    if (command && !wants_help && parse_arguments(command, words + 2, &arguments)) {
        command->run(&arguments);
        return 0;
    }

    Output output;
    output_start(&output, nullptr);
    if (command)
        print_command_help(output.stream, command);
    else if (wants_version)
        print_version(output.stream);
    else
        print_help(output.stream);
    output_finish(&output);
    return 0;
}
