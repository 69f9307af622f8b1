// Offsets and names follow the HDF5 File Format Specification: superblock version 0, version 1
// object headers, and groups that are B-trees of symbol tables.
#include "formats/weights/hdf5.h"

#include "base/buffer.h"
#include "formats/bytes.h"

enum { MAX_DEPTH = 100, MAX_PATH_SIZE = 1000, MAX_STEPS = 1000 * 1000 };
enum { ADDRESS_SIZE = 8, SYMBOL_SIZE = 40 };

enum {
    MESSAGE_DATASPACE = 0x01,
    MESSAGE_LINK_INFO = 0x02,
    MESSAGE_DATATYPE = 0x03,
    MESSAGE_LAYOUT = 0x08,
    MESSAGE_ATTRIBUTE = 0x0c,
    MESSAGE_CONTINUATION = 0x10,
    MESSAGE_SYMBOL_TABLE = 0x11,
};

typedef struct {
    Span file;
    Hdf5Visitor visitor;
    Buffer path;
    bool marked;
    size_t steps; // ends any cycle of addresses
} Walk;

// The messages of a group or a dataset. Those that it lacks are zeroed.
typedef struct {
    Span dataspace, datatype, layout, symbol_table;
    bool marked;
} Object;

static Status damaged(void) {
    return fail(ERR_INVALID, "the HDF5 file is damaged");
}

static Status unlike_keras(const char *what) {
    return fail(ERR_UNSUPPORTED, "%s, which Keras does not write", what);
}

// All ones past the end of the block: HDF5's undefined address, and no valid version or size.
static uint64_t field(Span block, size_t offset, size_t size) {
    uint64_t number = 0;
    if (offset + size > block.size) return UINT64_MAX;
    memcpy(&number, block.data + offset, size);
    return number;
}

static Status block_at(Span within, uint64_t address, uint64_t size, Span *block) {
    if (address > within.size || size > within.size - address) return damaged();
    *block = (Span){within.data + address, size};
    return OK;
}

static Status signed_block_at(Span file, uint64_t address, const char *signature, size_t size,
                              Span *block) {
    TRY(block_at(file, address, size, block));
    return span_starts_with(*block, span_of(signature)) ? OK : damaged();
}

static Status count_step(Walk *walk, int depth) {
    if (depth <= MAX_DEPTH && ++walk->steps <= MAX_STEPS) return OK;
    return fail(ERR_INVALID, "the HDF5 file is damaged, or has more than %d levels or %d parts",
                MAX_DEPTH, MAX_STEPS);
}

// ---- Objects

static bool is_attribute_named(Span message, const char *start) {
    size_t name = field(message, 0, 1) < 3 ? 8 : 9;
    return message.size > name &&
           span_starts_with((Span){message.data + name, message.size - name}, span_of(start));
}

static Status read_messages(Walk *walk, uint64_t address, uint64_t size, int depth,
                            Object *object) {
    enum { HEADER_SIZE = 8 };
    Span block, body;
    TRY(block_at(walk->file, address, size, &block));
    for (size_t at = 0; at + HEADER_SIZE <= block.size; at += HEADER_SIZE + body.size) {
        TRY(count_step(walk, depth));
        TRY(block_at(block, at + HEADER_SIZE, field(block, at + 2, 2), &body));
        switch (field(block, at, 2)) {
        case MESSAGE_DATASPACE: object->dataspace = body; break;
        case MESSAGE_DATATYPE: object->datatype = body; break;
        case MESSAGE_LAYOUT: object->layout = body; break;
        case MESSAGE_SYMBOL_TABLE: object->symbol_table = body; break;
        case MESSAGE_LINK_INFO: return unlike_keras("a group has one of HDF5's later layouts");
        case MESSAGE_ATTRIBUTE:
            object->marked |= is_attribute_named(body, walk->visitor.attribute);
            break;
        case MESSAGE_CONTINUATION:
            TRY(read_messages(walk, field(body, 0, 8), field(body, 8, 8), depth + 1, object));
            break;
        default: break;
        }
    }
    return OK;
}

static Status read_object(Walk *walk, uint64_t address, int depth, Object *object) {
    Span header;
    TRY(block_at(walk->file, address, 16, &header));
    if (span_starts_with(header, span_of("OHDR")))
        return unlike_keras("an object has one of HDF5's later layouts");
    if (field(header, 0, 1) != 1) return damaged();
    *object = (Object){};
    return read_messages(walk, address + header.size, field(header, 8, 4), depth, object);
}

// ---- Datasets

static DataType element_type(Span datatype) {
    enum { INTEGER = 0, FLOAT = 1, BIG_ENDIAN_FLAG = 1, SIGNED_FLAG = 8 };
    enum { FLOAT16_BIAS = 15 };
    uint64_t class = field(datatype, 0, 1) & 0xf, flags = field(datatype, 1, 1);
    uint64_t size = field(datatype, 4, 4);
    if (flags & BIG_ENDIAN_FLAG) return TYPE_UNDEFINED;
    if (class == FLOAT && size == 2 && field(datatype, 16, 4) == FLOAT16_BIAS) return TYPE_FLOAT16;
    if (size != 4 && size != 8) return TYPE_UNDEFINED;
    if (class == FLOAT) return size == 4 ? TYPE_FLOAT32 : TYPE_FLOAT64;
    if (class != INTEGER || !(flags & SIGNED_FLAG)) return TYPE_UNDEFINED;
    return size == 4 ? TYPE_INT32 : TYPE_INT64;
}

static Status read_dataset(Span file, const Object *object, Weight *weight) {
    enum { LAYOUT_VERSION = 3, CONTIGUOUS = 1 };
    uint64_t address = field(object->layout, 2, 8), rank = field(object->dataspace, 1, 1);
    if (field(object->layout, 0, 1) != LAYOUT_VERSION ||
        field(object->layout, 1, 1) != CONTIGUOUS || address == UINT64_MAX)
        return unlike_keras("it is compressed, chunked or not stored in this file");
    DataType type = element_type(object->datatype);
    if (type == TYPE_UNDEFINED) return fail(ERR_UNSUPPORTED, "its type is not supported");
    if (field(object->dataspace, 0, 1) != 1) return damaged();
    if (rank > MAX_RANK) return fail(ERR_UNSUPPORTED, "it has more than %d axes", MAX_RANK);
    Dim dims[MAX_RANK];
    for (size_t i = 0; i < rank; i++)
        dims[i] = (Dim)MIN(field(object->dataspace, 8 + 8 * i, 8), INT64_MAX);
    size_t size;
    Span data;
    TRY(checked_byte_size(type, (int)rank, dims, &size));
    if (size != field(object->layout, 10, 8)) return damaged();
    TRY(block_at(file, address, size, &data));
    *weight = weight_dense(type, (int)rank, dims, data.data);
    return OK;
}

// ---- Groups

static Status visit_group(Walk *walk, Span symbol_table, int depth);

// A symbol is the place of a name in its group's heap, and an object's address.
static Status visit_symbol(Walk *walk, Span symbol, Span heap, int depth) {
    enum { SOFT_LINK = 2 };
    uint64_t offset = field(symbol, 0, 8);
    if (offset >= heap.size) return damaged();
    if (field(symbol, 16, 4) == SOFT_LINK) return unlike_keras("the file holds a link");
    size_t parent_size = walk->path.size;
    size_t name_size = strnlen(heap.data + offset, MIN(heap.size - offset, MAX_PATH_SIZE + 1));
    if (parent_size) buffer_append(&walk->path, "/", 1);
    TRY(buffer_append(&walk->path, heap.data + offset, name_size));
    if (walk->path.size > MAX_PATH_SIZE)
        return fail(ERR_UNSUPPORTED, "a name is longer than %d bytes", MAX_PATH_SIZE);

    Object object;
    TRY(read_object(walk, field(symbol, 8, 8), depth, &object));
    if (parent_size == 0) walk->marked = object.marked;
    if (object.symbol_table.data) {
        TRY(visit_group(walk, object.symbol_table, depth + 1));
    } else {
        if (!object.layout.data) return damaged();
        Hdf5Dataset dataset = {.path = walk->path.data, .marked = walk->marked};
        TRY_IN(read_dataset(walk->file, &object, &dataset.weight), "%s", dataset.path);
        TRY(walk->visitor.visit(walk->visitor.context, &dataset));
    }
    walk->path.size = parent_size;
    return OK;
}

static Status visit_symbols(Walk *walk, uint64_t address, Span heap, int depth) {
    Span header, symbols;
    TRY(signed_block_at(walk->file, address, "SNOD", 8, &header));
    TRY(block_at(walk->file, address + header.size, field(header, 6, 2) * SYMBOL_SIZE, &symbols));
    for (size_t at = 0; at < symbols.size; at += SYMBOL_SIZE)
        TRY(visit_symbol(walk, (Span){symbols.data + at, SYMBOL_SIZE}, heap, depth));
    return OK;
}

// A node holds keys and children in turn. The children of level 0 are lists of symbols.
static Status visit_tree(Walk *walk, uint64_t address, Span heap, int depth) {
    Span header, entries;
    TRY(signed_block_at(walk->file, address, "TREE", 24, &header));
    uint64_t level = field(header, 5, 1), count = field(header, 6, 2);
    TRY(block_at(walk->file, address + header.size, count * 2 * ADDRESS_SIZE, &entries));
    for (size_t i = 0; i < count; i++) {
        TRY(count_step(walk, depth));
        uint64_t child = field(entries, (2 * i + 1) * ADDRESS_SIZE, ADDRESS_SIZE);
        TRY(level ? visit_tree(walk, child, heap, depth + 1)
                  : visit_symbols(walk, child, heap, depth));
    }
    return OK;
}

static Status visit_group(Walk *walk, Span symbol_table, int depth) {
    Span header, heap;
    TRY(signed_block_at(walk->file, field(symbol_table, 8, 8), "HEAP", 32, &header));
    TRY(block_at(walk->file, field(header, 24, 8), field(header, 8, 8), &heap));
    return visit_tree(walk, field(symbol_table, 0, 8), heap, depth);
}

static void walk_free(Walk *walk) {
    buffer_free(&walk->path);
}

Status hdf5_visit(Span file, Hdf5Visitor visitor) {
    enum { VERSION = 8, OFFSET_SIZE = 13, LENGTH_SIZE = 14, FILE_SIZE = 40, ROOT = 64 };
    Span rest = file, superblock;
    TRY(take_bytes(&rest, ROOT + ADDRESS_SIZE, &superblock));
    if (field(superblock, VERSION, 1) != 0 || field(superblock, OFFSET_SIZE, 1) != ADDRESS_SIZE ||
        field(superblock, LENGTH_SIZE, 1) != ADDRESS_SIZE)
        return unlike_keras("the file has one of HDF5's later layouts");
    SCOPED(walk_free) Walk walk = {.visitor = visitor};
    TRY(take_bytes(&file, field(superblock, FILE_SIZE, 8), &walk.file));
    Object root;
    TRY(read_object(&walk, field(superblock, ROOT, 8), 0, &root));
    return visit_group(&walk, root.symbol_table, 0);
}
