// The fields of onnx.proto that sard interprets.
#pragma once

#include "graph/onnx/wire.h"

extern const Schema MODEL_SCHEMA;
enum {
    PB_MODEL_IR_VERSION = 1,
    PB_MODEL_PRODUCER_NAME = 2,
    PB_MODEL_PRODUCER_VERSION = 3,
    PB_MODEL_DOMAIN = 4,
    PB_MODEL_VERSION = 5,
    PB_MODEL_DOC = 6,
    PB_MODEL_GRAPH = 7,
    PB_MODEL_OPSET = 8,
    PB_MODEL_METADATA = 14,
    PB_MODEL_TRAINING = 20,
    PB_MODEL_FUNCTION = 25,
};

extern const Schema OPSET_SCHEMA;
enum { PB_OPSET_DOMAIN = 1, PB_OPSET_VERSION = 2 };

extern const Schema ENTRY_SCHEMA;
enum { PB_ENTRY_KEY = 1, PB_ENTRY_VALUE = 2 };

extern const Schema FUNCTION_SCHEMA;
enum {
    PB_FUNCTION_NAME = 1,
    PB_FUNCTION_INPUT = 4,
    PB_FUNCTION_OUTPUT = 5,
    PB_FUNCTION_NODE = 7,
    PB_FUNCTION_OPSET = 9,
    PB_FUNCTION_DOMAIN = 10,
    PB_FUNCTION_DEFAULT = 11,
    PB_FUNCTION_OVERLOAD = 13,
};

extern const Schema GRAPH_SCHEMA;
enum {
    PB_GRAPH_NODE = 1,
    PB_GRAPH_NAME = 2,
    PB_GRAPH_INITIALIZER = 5,
    PB_GRAPH_DOC = 10,
    PB_GRAPH_INPUT = 11,
    PB_GRAPH_OUTPUT = 12,
    PB_GRAPH_VALUE_INFO = 13,
    PB_GRAPH_SPARSE = 15,
};

extern const Schema NODE_SCHEMA;
enum {
    PB_NODE_INPUT = 1,
    PB_NODE_OUTPUT = 2,
    PB_NODE_NAME = 3,
    PB_NODE_OP_TYPE = 4,
    PB_NODE_ATTRIBUTE = 5,
    PB_NODE_DOMAIN = 7,
    PB_NODE_OVERLOAD = 8,
};

extern const Schema ATTR_SCHEMA;
enum {
    PB_ATTR_NAME = 1,
    PB_ATTR_FLOAT = 2,
    PB_ATTR_INT = 3,
    PB_ATTR_STRING = 4,
    PB_ATTR_TENSOR = 5,
    PB_ATTR_GRAPH = 6,
    PB_ATTR_FLOATS = 7,
    PB_ATTR_INTS = 8,
    PB_ATTR_STRINGS = 9,
    PB_ATTR_TENSORS = 10,
    PB_ATTR_KIND = 20,
    PB_ATTR_REFERENCE = 21,
};

extern const Schema TENSOR_SCHEMA;
enum {
    PB_TENSOR_DIMS = 1,
    PB_TENSOR_TYPE = 2,
    PB_TENSOR_SEGMENT = 3,
    PB_TENSOR_FLOATS = 4,
    PB_TENSOR_INT32S = 5,
    PB_TENSOR_STRINGS = 6,
    PB_TENSOR_INT64S = 7,
    PB_TENSOR_NAME = 8,
    PB_TENSOR_RAW = 9,
    PB_TENSOR_DOUBLES = 10,
    PB_TENSOR_UINT64S = 11,
    PB_TENSOR_EXTERNAL = 13,
    PB_TENSOR_LOCATION = 14,
};

extern const Schema SPARSE_SCHEMA;
enum { PB_SPARSE_VALUES = 1, PB_SPARSE_INDICES = 2 };

extern const Schema INFO_SCHEMA;
enum { PB_INFO_NAME = 1, PB_INFO_TYPE = 2 };

extern const Schema TYPE_OF_SCHEMA;
enum { PB_TYPE_OF_TENSOR = 1 };

extern const Schema TENSOR_TYPE_SCHEMA;
enum { PB_TENSOR_TYPE_ELEMENT = 1, PB_TENSOR_TYPE_SHAPE = 2 };

extern const Schema SHAPE_SCHEMA;
enum { PB_SHAPE_DIM = 1 };

extern const Schema DIMENSION_SCHEMA;
enum { PB_DIMENSION_SIZE = 1, PB_DIMENSION_NAME = 2 };

enum { LOCATION_DEFAULT = 0, LOCATION_EXTERNAL = 1 };

// The other spelling of the standard domain.
#define STANDARD_DOMAIN_ALIAS "ai.onnx"
