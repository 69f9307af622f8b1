// What torch.save writes: a pickled dict of tensors, which are views of storages kept beside it.
#include "base/map.h"
#include "formats/archive.h"
#include "formats/bytes.h"
#include "formats/weights/pickle.h"
#include "formats/weights/reader.h"

// The globals that a state dict may name. A storage class stands at STORAGE plus its place in
// storage_types.
enum { ORDERED_DICT, TENSOR, TENSOR_V2, PARAMETER, PARAMETER_WITH_STATE, SIZE, STORAGE };
static const char *const globals[] = {
    "collections.OrderedDict",
    "torch._utils._rebuild_tensor",
    "torch._utils._rebuild_tensor_v2",
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
    "torch.Size",
    "torch.FloatStorage",
    "torch.HalfStorage",
    "torch.BFloat16Storage",
    "torch.DoubleStorage",
    "torch.LongStorage",
    "torch.IntStorage",
    "torch.ShortStorage",
    "torch.CharStorage",
    "torch.ByteStorage",
    "torch.BoolStorage",
};
static const DataType storage_types[] = {TYPE_FLOAT32, TYPE_FLOAT16, TYPE_BFLOAT16, TYPE_FLOAT64,
                                         TYPE_INT64,   TYPE_INT32,   TYPE_INT16,    TYPE_INT8,
                                         TYPE_UINT8,   TYPE_BOOL};
static_assert(COUNT_OF(globals) == STORAGE + COUNT_OF(storage_types), "one type for each class");

enum {
    MAX_KEY_SIZE = 256,
    // A stride of 0 lets a tiny storage stand for any number of elements.
    MAX_EXPANDED_COUNT = 1 << 20,
};

typedef struct {
    Span key;
    DataType type;
    Span bytes; // the data is nullptr until the storage has been found in the file
    bool mapped;
} Storage;

typedef struct {
    Arena arena;
    Unpickler unpickler;
    ARRAY(Storage *) storages;
    Map storage_by_key;
} Loader;

static void loader_free(Loader *loader) {
    map_free(&loader->storage_by_key);
    arena_free(&loader->arena);
}

static Status malformed(const char *what) {
    return fail(ERR_INVALID, "%s is malformed", what);
}

// nullptr unless there is an item of that kind in that place.
static const Pickle *item(const Pickle *tuple, size_t index, PickleKind kind) {
    if (index >= tuple->items.count) return nullptr;
    return tuple->items.items[index]->kind == kind ? tuple->items.items[index] : nullptr;
}

static bool size_item(const Pickle *tuple, size_t index, int64_t *size) {
    const Pickle *number = item(tuple, index, PICKLE_INT);
    *size = number ? number->number : -1;
    return *size >= 0;
}

static bool is_call(const Pickle *value, int64_t global) {
    return value->kind == PICKLE_CALL && value->number == global;
}

// ---- Storages. An id is ("storage", class, key, device, count), in legacy files with a view too.

enum { ID_CLASS = 1, ID_KEY = 2, ID_COUNT = 4, ID_VIEW = 5 };

static Status declare_storage(Loader *loader, const Pickle *id) {
    const Pickle *class = item(id, ID_CLASS, PICKLE_GLOBAL), *key = item(id, ID_KEY, PICKLE_STRING);
    int64_t count;
    if (!class || class->number < STORAGE || !key || key->text.size > MAX_KEY_SIZE ||
        !size_item(id, ID_COUNT, &count))
        return malformed("a storage's id");
    Storage storage = {.key = key->text, .type = storage_types[class->number - STORAGE]};
    TRY(checked_byte_size(storage.type, 1, &count, &storage.bytes.size));
    Storage *known = map_get(&loader->storage_by_key, storage.key);
    if (known)
        return known->type == storage.type && known->bytes.size == storage.bytes.size
                   ? OK
                   : fail(ERR_INVALID, "a storage is declared in two ways");
    TRY_ALLOC(known = arena_copy(&loader->arena, &storage, sizeof storage));
    TRY(arena_push(&loader->arena, &loader->storages, known));
    return map_put(&loader->storage_by_key, storage.key, known);
}

static Status load_pickle(Loader *loader, Span *rest, const Pickle **value) {
    loader->unpickler = (Unpickler){.globals = globals, .global_count = COUNT_OF(globals)};
    TRY(pickle_read(&loader->arena, &loader->unpickler, rest, value));
    for (size_t i = 0; i < loader->unpickler.persistent_ids.count; i++)
        TRY(declare_storage(loader, loader->unpickler.persistent_ids.items[i]));
    return OK;
}

// ---- Tensors

static Status read_sizes(const Pickle *tuple, int64_t sizes[MAX_RANK]) {
    if (tuple->items.count > MAX_RANK)
        return fail(ERR_UNSUPPORTED, "it has more than %d axes", MAX_RANK);
    for (size_t i = 0; i < tuple->items.count; i++)
        if (!size_item(tuple, i, &sizes[i])) return malformed("its shape");
    return OK;
}

static Status place_in_storage(Weight *weight, size_t first, const Storage *storage) {
    size_t element_size = type_size(storage->type), available = storage->bytes.size / element_size;
    weight->data = storage->bytes.data;
    if (weight_count(weight) == 0) return OK;
    size_t last = first, reach;
    for (int i = 0; i < weight->rank; i++) {
        if (weight->dims[i] == 1) weight->strides[i] = 1; // unused, and so it may be anything
        if (!size_mul((size_t)weight->dims[i] - 1, (size_t)weight->strides[i], &reach) ||
            !size_add(last, reach, &last))
            last = SIZE_MAX;
    }
    if (last >= available) return fail(ERR_INVALID, "it reaches outside its storage");
    if (weight_count(weight) > MAX(available, MAX_EXPANDED_COUNT))
        return fail(ERR_UNSUPPORTED, "it repeats its storage to more than %d elements",
                    MAX_EXPANDED_COUNT);
    weight->data = storage->bytes.data + first * element_size;
    return OK;
}

// The arguments are (storage, offset, shape, strides, ..., flags), all counted in elements.
static Status read_tensor(const Loader *loader, const Pickle *arguments, Weight *weight) {
    const Pickle *reference = item(arguments, 0, PICKLE_PERSISTENT);
    const Pickle *shape = item(arguments, 2, PICKLE_TUPLE);
    const Pickle *strides = item(arguments, 3, PICKLE_TUPLE);
    const Pickle *flags = item(arguments, 6, PICKLE_DICT);
    int64_t offset, view_offset = 0;
    if (!reference || !size_item(arguments, 1, &offset) || !shape || !strides ||
        shape->items.count != strides->items.count)
        return malformed("it");
    if (flags && flags->items.count)
        return fail(ERR_UNSUPPORTED, "it is a negated or conjugated view");
    const Pickle *id = reference->arguments, *view = item(id, ID_VIEW, PICKLE_TUPLE);
    if (view && !size_item(view, 1, &view_offset)) return malformed("its view");
    const Storage *storage = map_get(&loader->storage_by_key, id->items.items[ID_KEY]->text);
    if (!storage->bytes.data) return fail(ERR_INVALID, "the file lacks its storage");

    *weight = (Weight){.type = storage->type,
                       .stored_type = storage->type,
                       .rank = (int)shape->items.count,
                       .mapped = storage->mapped};
    size_t size;
    TRY(read_sizes(shape, weight->dims));
    TRY(read_sizes(strides, weight->strides));
    TRY(checked_byte_size(weight->type, weight->rank, weight->dims, &size));
    return place_in_storage(weight, (size_t)offset + (size_t)view_offset, storage);
}

// The arguments that rebuild a tensor or a parameter, or nullptr for any other value.
static const Pickle *tensor_arguments(const Pickle *value) {
    if (is_call(value, PARAMETER) || is_call(value, PARAMETER_WITH_STATE))
        value = item(value->arguments, 0, PICKLE_CALL);
    return value && (is_call(value, TENSOR) || is_call(value, TENSOR_V2)) ? value->arguments
                                                                          : nullptr;
}

// ---- The state dict

// Keys and values in turn. Python 2 gave an OrderedDict its contents as a list of pairs.
static Status dict_entries(Arena *arena, const Pickle *dict, PickleList *entries) {
    if (dict->kind != PICKLE_DICT && !is_call(dict, ORDERED_DICT))
        return fail(ERR_INVALID, "it holds no dict of named weights");
    const Pickle *pairs = dict->arguments ? item(dict->arguments, 0, PICKLE_LIST) : nullptr;
    *entries = pairs ? (PickleList){} : dict->items;
    for (size_t i = 0; pairs && i < pairs->items.count; i++) {
        const Pickle *pair = pairs->items.items[i];
        if (pair->items.count != 2) return malformed("the dict");
        TRY(arena_push(arena, entries, pair->items.items[0]));
        TRY(arena_push(arena, entries, pair->items.items[1]));
    }
    return OK;
}

// A training loop's checkpoint keeps the weights beside its optimizer's state.
static const Pickle *inner_state_dict(PickleList entries) {
    static const char *const keys[] = {"state_dict", "model_state_dict", "model"};
    for (size_t k = 0; k < COUNT_OF(keys); k++)
        for (size_t i = 0; i < entries.count; i += 2)
            if (span_is(entries.items[i]->text, keys[k]) &&
                (entries.items[i + 1]->kind == PICKLE_DICT ||
                 is_call(entries.items[i + 1], ORDERED_DICT)))
                return entries.items[i + 1];
    return nullptr;
}

static Status add_weights(Loader *loader, const Pickle *root, WeightList *list) {
    PickleList entries;
    TRY(dict_entries(&loader->arena, root, &entries));
    const Pickle *inner = inner_state_dict(entries);
    if (inner) TRY(dict_entries(&loader->arena, inner, &entries));
    for (size_t i = 0; i < entries.count; i += 2) {
        const Pickle *arguments = tensor_arguments(entries.items[i + 1]);
        if (!arguments || entries.items[i]->kind != PICKLE_STRING) continue;
        Span name = entries.items[i]->text, wrapper = MAGIC("module."); // from DataParallel
        if (span_starts_with(name, wrapper)) TRY(take_bytes(&name, wrapper.size, &wrapper));
        Weight weight;
        TRY_IN(read_tensor(loader, arguments, &weight), "%.*s", SPAN_ARGS(name));
        TRY(weight_list_add(list, name, weight));
    }
    return OK;
}

// ---- The two containers

// Members lie in one top folder, of any name. A missing one has nullptr contents.
static Status read_member(ZipArchive *archive, const char *folder, Span name, Arena *arena,
                          ZipMember *member) {
    const char *first = archive_count(archive) ? archive_name(archive, 0) : "";
    SCOPED_BUFFER Buffer path = {};
    TRY(buffer_printf(&path, "%.*s/%s%.*s", (int)strcspn(first, "/"), first, folder,
                      SPAN_ARGS(name)));
    size_t index;
    *member = (ZipMember){};
    return archive_find(archive, path.data, &index) ? archive_read(archive, index, arena, member)
                                                    : OK;
}

Status pytorch_read_zip(Span contents, WeightList *list) {
    SCOPED(loader_free) Loader loader = {};
    ZipArchive *archive;
    ZipMember member;
    TRY(archive_open(&loader.arena, contents, &archive));
    TRY(read_member(archive, "", span_of("byteorder"), list->arena, &member));
    if (member.contents.data && !span_is(member.contents, "little"))
        return fail(ERR_UNSUPPORTED, "it was saved on a big-endian machine");
    TRY(read_member(archive, "", span_of("data.pkl"), list->arena, &member));
    if (!member.contents.data)
        return fail(ERR_INVALID, "this zip archive has no data.pkl, so PyTorch did not write it");
    const Pickle *root;
    TRY(load_pickle(&loader, &member.contents, &root));
    for (size_t i = 0; i < loader.storages.count; i++) {
        Storage *storage = loader.storages.items[i];
        TRY(read_member(archive, "data/", storage->key, list->arena, &member));
        if (!member.contents.data || member.contents.size != storage->bytes.size)
            return fail(ERR_INVALID, "the storage %.*s is missing or has the wrong size",
                        SPAN_ARGS(storage->key));
        storage->bytes = member.contents;
        storage->mapped = member.in_place;
    }
    return add_weights(&loader, root, list);
}

// Five pickles: a magic number, a version, facts about the machine, the object and the keys of the
// storages, which follow in that order. Their bytes are little-endian on every machine.
Status pytorch_read_legacy(Span contents, WeightList *list) {
    enum { MAGIC_NUMBER, VERSION, MACHINE, ROOT, KEYS, PICKLE_COUNT };
    enum { KNOWN_VERSION = 1001 };
    SCOPED(loader_free) Loader loader = {};
    const Pickle *pickles[PICKLE_COUNT];
    for (size_t i = 0; i < PICKLE_COUNT; i++) {
        TRY(load_pickle(&loader, &contents, &pickles[i]));
        if (pickles[MAGIC_NUMBER]->kind != PICKLE_OTHER ||
            (i == VERSION && pickles[VERSION]->number != KNOWN_VERSION))
            return fail(ERR_INVALID, "this pickle was not written by torch.save");
    }
    for (size_t i = 0; i < pickles[KEYS]->items.count; i++) {
        Storage *storage = map_get(&loader.storage_by_key, pickles[KEYS]->items.items[i]->text);
        uint64_t count;
        TRY(take_number(&contents, sizeof count, &count));
        if (!storage || count != storage->bytes.size / type_size(storage->type))
            return malformed("the list of storages");
        TRY(take_bytes(&contents, storage->bytes.size, &storage->bytes));
        storage->mapped = true;
    }
    return add_weights(&loader, pickles[ROOT], list);
}
