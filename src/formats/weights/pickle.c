#include "formats/weights/pickle.h"

#include "formats/bytes.h"

// A tensor takes about forty.
enum { MAX_OPCODES = 1000 * 1000 };

// Python's names, for what protocols 2 to 5 use.
enum {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    SHORT_BINUNICODE = 0x8c,
    STACK_GLOBAL = 0x93,
    MEMOIZE = 0x94,
    FRAME = 0x95,
};

typedef struct {
    Arena *arena;
    Unpickler *unpickler;
    Span *rest;
    PickleList stack; // a mark is nullptr
    PickleList memo;
} Machine;

static Status malformed(void) {
    return fail(ERR_INVALID, "the pickle is malformed");
}

static Status push(Machine *machine, Pickle value) {
    Pickle *copy = arena_copy(machine->arena, &value, sizeof value);
    TRY_ALLOC(copy);
    return arena_push(machine->arena, &machine->stack, copy);
}

static Status peek(const Machine *machine, Pickle **value) {
    *value = machine->stack.count ? machine->stack.items[machine->stack.count - 1] : nullptr;
    return *value ? OK : malformed();
}

static Status pop(Machine *machine, Pickle **value) {
    TRY(peek(machine, value));
    machine->stack.count--;
    return OK;
}

static Status pop_kind(Machine *machine, PickleKind kind, Pickle **value) {
    TRY(pop(machine, value));
    return (*value)->kind == kind ? OK : malformed();
}

enum { UP_TO_MARK = 0 };

// What was popped can be read until the next push.
static Status pop_several(Machine *machine, size_t count, PickleList *popped) {
    PickleList *stack = &machine->stack;
    size_t above_mark = 0;
    while (above_mark < stack->count && stack->items[stack->count - 1 - above_mark] &&
           (count == UP_TO_MARK || above_mark < count))
        above_mark++;
    if (count == UP_TO_MARK ? above_mark == stack->count : above_mark < count) return malformed();
    stack->count -= above_mark;
    *popped = (PickleList){stack->items + stack->count, above_mark};
    stack->count -= count == UP_TO_MARK;
    return OK;
}

static Status push_tuple(Machine *machine, size_t count) {
    PickleList items;
    TRY(pop_several(machine, count, &items));
    TRY_ALLOC(items.items =
                  arena_copy(machine->arena, items.items, items.count * sizeof(Pickle *)));
    return push(machine, (Pickle){PICKLE_TUPLE, .items = items});
}

static Status add_items(Machine *machine, size_t count, bool pairs) {
    PickleList items;
    Pickle *target;
    TRY(pop_several(machine, count, &items));
    TRY(peek(machine, &target));
    bool fits =
        pairs ? (target->kind == PICKLE_DICT || target->kind == PICKLE_CALL) && items.count % 2 == 0
              : target->kind == PICKLE_LIST;
    if (!fits) return malformed();
    for (size_t i = 0; i < items.count; i++)
        TRY(arena_push(machine->arena, &target->items, items.items[i]));
    return OK;
}

static Status push_integer(Machine *machine, uint64_t size, bool is_signed) {
    Span bytes;
    TRY(take_bytes(machine->rest, size, &bytes));
    if (size > sizeof(int64_t)) return push(machine, (Pickle){PICKLE_OTHER});
    int64_t number = is_signed && size && (bytes.data[size - 1] & 0x80) ? -1 : 0;
    copy_bytes(&number, bytes.data, size);
    return push(machine, (Pickle){PICKLE_INT, .number = number});
}

static Status push_string(Machine *machine, size_t count_size) {
    Span text;
    TRY(take_counted(machine->rest, count_size, &text));
    return push(machine, (Pickle){PICKLE_STRING, .text = text});
}

static Status push_global(Machine *machine, Span module, Span name) {
    enum { SHOWN = 100 };
    for (size_t i = 0; i < machine->unpickler->global_count; i++) {
        const char *known = machine->unpickler->globals[i], *dot = strrchr(known, '.');
        if (span_equal(module, (Span){known, (size_t)(dot - known)}) && span_is(name, dot + 1))
            return push(machine, (Pickle){PICKLE_GLOBAL, .number = (int64_t)i});
    }
    return fail(ERR_UNSUPPORTED,
                "it needs Python's %.*s.%.*s, and code is never run: save the model's state_dict() "
                "alone, or as safetensors",
                (int)MIN(module.size, SHOWN), module.data, (int)MIN(name.size, SHOWN), name.data);
}

static Status take_line(Span *rest, Span *line) {
    const char *end = memchr(rest->data, '\n', rest->size);
    TRY(take_bytes(rest, (end ? (size_t)(end - rest->data) : rest->size) + 1, line));
    line->size--;
    return OK;
}

static Status read_global(Machine *machine) {
    Span module, name;
    TRY(take_line(machine->rest, &module));
    TRY(take_line(machine->rest, &name));
    return push_global(machine, module, name);
}

static Status stack_global(Machine *machine) {
    Pickle *module, *name;
    TRY(pop_kind(machine, PICKLE_STRING, &name));
    TRY(pop_kind(machine, PICKLE_STRING, &module));
    return push_global(machine, module->text, name->text);
}

static Status record_call(Machine *machine) {
    Pickle *function, *arguments;
    TRY(pop_kind(machine, PICKLE_TUPLE, &arguments));
    TRY(pop_kind(machine, PICKLE_GLOBAL, &function));
    return push(machine, (Pickle){PICKLE_CALL, function->number, .arguments = arguments});
}

static Status record_persistent_id(Machine *machine) {
    Pickle *id;
    TRY(pop_kind(machine, PICKLE_TUPLE, &id));
    TRY(arena_push(machine->arena, &machine->unpickler->persistent_ids, id));
    return push(machine, (Pickle){PICKLE_PERSISTENT, .arguments = id});
}

// With an index of no bytes, takes the next free place.
static Status remember(Machine *machine, size_t index_size) {
    PickleList *memo = &machine->memo;
    uint64_t index = memo->count;
    if (index_size) TRY(take_number(machine->rest, index_size, &index));
    if (index > MAX_OPCODES) return malformed();
    while (memo->count <= index) TRY(arena_push(machine->arena, memo, nullptr));
    return peek(machine, &memo->items[index]);
}

static Status recall(Machine *machine, size_t index_size) {
    uint64_t index;
    TRY(take_number(machine->rest, index_size, &index));
    if (index >= machine->memo.count || !machine->memo.items[index]) return malformed();
    return arena_push(machine->arena, &machine->stack, machine->memo.items[index]);
}

static Status step(Machine *machine, uint64_t opcode) {
    uint64_t operand;
    Pickle *state;
    switch (opcode) {
    case PROTO: return take_number(machine->rest, 1, &operand);
    case FRAME: return take_number(machine->rest, 8, &operand);
    case MARK: return arena_push(machine->arena, &machine->stack, nullptr);
    case NONE: return push(machine, (Pickle){PICKLE_OTHER});
    case NEWTRUE:
    case NEWFALSE: return push(machine, (Pickle){PICKLE_INT, .number = opcode == NEWTRUE});
    case BININT1: return push_integer(machine, 1, false);
    case BININT2: return push_integer(machine, 2, false);
    case BININT: return push_integer(machine, 4, true);
    case LONG1:
        TRY(take_number(machine->rest, 1, &operand));
        return push_integer(machine, operand, true);
    case BINFLOAT:
        TRY(take_number(machine->rest, 8, &operand));
        return push(machine, (Pickle){PICKLE_OTHER});
    case SHORT_BINSTRING:
    case SHORT_BINBYTES:
    case SHORT_BINUNICODE: return push_string(machine, 1);
    case BINSTRING:
    case BINBYTES:
    case BINUNICODE: return push_string(machine, 4);
    case EMPTY_TUPLE: return push(machine, (Pickle){PICKLE_TUPLE});
    case EMPTY_LIST: return push(machine, (Pickle){PICKLE_LIST});
    case EMPTY_DICT: return push(machine, (Pickle){PICKLE_DICT});
    case TUPLE: return push_tuple(machine, UP_TO_MARK);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: return push_tuple(machine, opcode - TUPLE1 + 1);
    case APPEND: return add_items(machine, 1, false);
    case APPENDS: return add_items(machine, UP_TO_MARK, false);
    case SETITEM: return add_items(machine, 2, true);
    case SETITEMS: return add_items(machine, UP_TO_MARK, true);
    case GLOBAL: return read_global(machine);
    case STACK_GLOBAL: return stack_global(machine);
    case REDUCE: return record_call(machine);
    case BUILD: return pop(machine, &state); // attributes, such as a state dict's _metadata
    case BINPERSID: return record_persistent_id(machine);
    case MEMOIZE: return remember(machine, 0);
    case BINPUT: return remember(machine, 1);
    case LONG_BINPUT: return remember(machine, 4);
    case BINGET: return recall(machine, 1);
    case LONG_BINGET: return recall(machine, 4);
    default:
        return fail(ERR_UNSUPPORTED, "the pickle has opcode 0x%02x, which no state dict needs",
                    (unsigned)opcode);
    }
}

Status pickle_read(Arena *arena, Unpickler *unpickler, Span *rest, const Pickle **result) {
    Machine machine = {.arena = arena, .unpickler = unpickler, .rest = rest};
    for (size_t count = 0; count < MAX_OPCODES; count++) {
        uint64_t opcode;
        TRY(take_number(rest, 1, &opcode));
        if (opcode != STOP) {
            TRY(step(&machine, opcode));
            continue;
        }
        Pickle *top;
        TRY(pop(&machine, &top));
        *result = top;
        return OK;
    }
    return fail(ERR_UNSUPPORTED, "the pickle has more than %d opcodes", MAX_OPCODES);
}
