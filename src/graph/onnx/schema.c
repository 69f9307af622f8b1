#include "graph/onnx/schema.h"

const Schema MODEL_SCHEMA = {"the model",
                             {[PB_MODEL_IR_VERSION] = FIELD_INT,
                              [PB_MODEL_PRODUCER_NAME] = FIELD_BYTES,
                              [PB_MODEL_PRODUCER_VERSION] = FIELD_BYTES,
                              [PB_MODEL_GRAPH] = FIELD_MESSAGE,
                              [PB_MODEL_OPSET] = FIELD_BYTES,
                              [PB_MODEL_METADATA] = FIELD_BYTES,
                              [PB_MODEL_TRAINING] = FIELD_BYTES,
                              [PB_MODEL_FUNCTION] = FIELD_BYTES}};

const Schema OPSET_SCHEMA = {"an opset import",
                             {[PB_OPSET_DOMAIN] = FIELD_BYTES, [PB_OPSET_VERSION] = FIELD_INT}};

const Schema ENTRY_SCHEMA = {"a key and its value",
                             {[PB_ENTRY_KEY] = FIELD_BYTES, [PB_ENTRY_VALUE] = FIELD_BYTES}};

const Schema FUNCTION_SCHEMA = {"a function",
                                {[PB_FUNCTION_NAME] = FIELD_BYTES,
                                 [PB_FUNCTION_INPUT] = FIELD_BYTES,
                                 [PB_FUNCTION_OUTPUT] = FIELD_BYTES,
                                 [PB_FUNCTION_NODE] = FIELD_BYTES,
                                 [PB_FUNCTION_OPSET] = FIELD_BYTES,
                                 [PB_FUNCTION_DOMAIN] = FIELD_BYTES,
                                 [PB_FUNCTION_DEFAULT] = FIELD_BYTES,
                                 [PB_FUNCTION_OVERLOAD] = FIELD_BYTES}};

const Schema GRAPH_SCHEMA = {"a graph",
                             {[PB_GRAPH_NODE] = FIELD_BYTES,
                              [PB_GRAPH_NAME] = FIELD_BYTES,
                              [PB_GRAPH_INITIALIZER] = FIELD_BYTES,
                              [PB_GRAPH_INPUT] = FIELD_BYTES,
                              [PB_GRAPH_OUTPUT] = FIELD_BYTES,
                              [PB_GRAPH_VALUE_INFO] = FIELD_BYTES,
                              [PB_GRAPH_SPARSE] = FIELD_BYTES}};

const Schema NODE_SCHEMA = {"a node",
                            {[PB_NODE_INPUT] = FIELD_BYTES,
                             [PB_NODE_OUTPUT] = FIELD_BYTES,
                             [PB_NODE_NAME] = FIELD_BYTES,
                             [PB_NODE_OP_TYPE] = FIELD_BYTES,
                             [PB_NODE_ATTRIBUTE] = FIELD_BYTES,
                             [PB_NODE_DOMAIN] = FIELD_BYTES,
                             [PB_NODE_OVERLOAD] = FIELD_BYTES}};

const Schema ATTR_SCHEMA = {"an attribute",
                            {[PB_ATTR_NAME] = FIELD_BYTES,
                             [PB_ATTR_FLOAT] = FIELD_FLOAT,
                             [PB_ATTR_INT] = FIELD_INT,
                             [PB_ATTR_STRING] = FIELD_BYTES,
                             [PB_ATTR_TENSOR] = FIELD_MESSAGE,
                             [PB_ATTR_GRAPH] = FIELD_MESSAGE,
                             [PB_ATTR_FLOATS] = FIELD_FLOATS,
                             [PB_ATTR_INTS] = FIELD_INTS,
                             [PB_ATTR_STRINGS] = FIELD_BYTES,
                             [PB_ATTR_TENSORS] = FIELD_BYTES,
                             [PB_ATTR_KIND] = FIELD_INT,
                             [PB_ATTR_REFERENCE] = FIELD_BYTES}};

const Schema TENSOR_SCHEMA = {"a tensor",
                              {[PB_TENSOR_DIMS] = FIELD_INTS,
                               [PB_TENSOR_TYPE] = FIELD_INT,
                               [PB_TENSOR_SEGMENT] = FIELD_MESSAGE,
                               [PB_TENSOR_FLOATS] = FIELD_FLOATS,
                               [PB_TENSOR_INT32S] = FIELD_INTS,
                               [PB_TENSOR_STRINGS] = FIELD_BYTES,
                               [PB_TENSOR_INT64S] = FIELD_INTS,
                               [PB_TENSOR_NAME] = FIELD_BYTES,
                               [PB_TENSOR_RAW] = FIELD_BYTES,
                               [PB_TENSOR_DOUBLES] = FIELD_DOUBLES,
                               [PB_TENSOR_UINT64S] = FIELD_INTS,
                               [PB_TENSOR_EXTERNAL] = FIELD_BYTES,
                               [PB_TENSOR_LOCATION] = FIELD_INT}};

const Schema SPARSE_SCHEMA = {
    "a sparse tensor", {[PB_SPARSE_VALUES] = FIELD_MESSAGE, [PB_SPARSE_INDICES] = FIELD_MESSAGE}};

const Schema INFO_SCHEMA = {"a value's declaration",
                            {[PB_INFO_NAME] = FIELD_BYTES, [PB_INFO_TYPE] = FIELD_MESSAGE}};

const Schema TYPE_OF_SCHEMA = {"a type", {[PB_TYPE_OF_TENSOR] = FIELD_MESSAGE}};

const Schema TENSOR_TYPE_SCHEMA = {
    "a tensor's type",
    {[PB_TENSOR_TYPE_ELEMENT] = FIELD_INT, [PB_TENSOR_TYPE_SHAPE] = FIELD_MESSAGE}};

const Schema SHAPE_SCHEMA = {"a shape", {[PB_SHAPE_DIM] = FIELD_BYTES}};

const Schema DIMENSION_SCHEMA = {
    "a dimension", {[PB_DIMENSION_SIZE] = FIELD_INT, [PB_DIMENSION_NAME] = FIELD_BYTES}};
