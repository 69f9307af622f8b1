// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear, for integers of 2 to 32 bits, with a
// scale per tensor, per axis or per block. They compute in float32.
#include <inttypes.h>
#include <math.h>

#include "kernels/integers.h"
#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

enum {
    TYPES_PACKED_SIGNED = TYPE_SET(TYPE_INT4) | TYPE_SET(TYPE_INT2),
    TYPES_QUANTIZED = TYPES_PACKED_SIGNED | TYPE_SET(TYPE_UINT4) | TYPE_SET(TYPE_UINT2) |
                      TYPE_SET(TYPE_INT8) | TYPE_SET(TYPE_UINT8) | TYPE_SET(TYPE_INT16) |
                      TYPE_SET(TYPE_UINT16),
    TYPES_SCALE = TYPES_FLOAT & ~TYPE_SET(TYPE_FLOAT64),
};

typedef struct {
    int64_t axis, block_size;
    DataType output_type, precision; // TYPE_UNDEFINED when not given
} Quantization;

static Status parse_quantization(const Node *node, void *params) {
    Quantization *how = params;
    how->axis = node_int(node, "axis", 1);
    how->block_size = node_int(node, "block_size", 0);
    if (how->block_size < 0)
        return fail(ERR_INVALID, "block_size %" PRId64 " is negative", how->block_size);
    TRY(type_attribute(node, "output_dtype", &how->output_type));
    TRY(type_attribute(node, "precision", &how->precision));
    if (!how->precision) return OK;
    return require_type(&(Tensor){.type = how->precision}, TYPES_SCALE, "the precision");
}

static bool is_per_tensor(const Tensor *scale) {
    return scale->rank == 0 || (scale->rank == 1 && scale->dims[0] == 1);
}

// For the scale and the zero point alike.
static Status check_parameter(const OpCall *call, const Tensor *parameter, const char *role) {
    const Quantization *how = call->params;
    const Tensor *input = call->inputs[0], *scale = call->inputs[1];
    if (!parameter || (scale->rank == 1 && dim_is_symbolic(scale->dims[0]))) return OK;
    if (is_per_tensor(scale)) return require_scalar(parameter, role);
    int axis;
    TRY(normalize_axis(how->axis, input->rank, &axis));
    Tensor wanted = how->block_size ? *input : (Tensor){.rank = 1, .dims = {input->dims[axis]}};
    if (how->block_size)
        wanted.dims[axis] = dim_is_symbolic(input->dims[axis])
                                ? DIM_UNKNOWN
                                : (Dim)ceil_div((size_t)input->dims[axis], (size_t)how->block_size);
    if (shapes_may_be_equal(parameter, &wanted)) return OK;
    return fail(ERR_INVALID, "%s has shape %s, not %s", role, shape_text(parameter).text,
                shape_text(&wanted).text);
}

static Status describe_scaled(OpCall *call, DataType type) {
    TRY(require_type(call->inputs[1], TYPES_SCALE, "the scale"));
    TRY(check_parameter(call, call->inputs[1], "the scale"));
    TRY(check_parameter(call, op_input(call, 2), "the zero point"));
    tensor_describe(&call->outputs[0], type, call->inputs[0]->rank, call->inputs[0]->dims);
    return OK;
}

static void read_floats(const Weight *view, size_t first, size_t count, float *out) {
    size_t bits = type_bits(view->type);
    if (bits < 8) {
        int sign = type_in(view->type, TYPES_PACKED_SIGNED) ? 1 << (bits - 1) : 0;
        for (size_t i = 0, bit = first * bits; i < count; i++, bit += bits) {
            int field = ((const uint8_t *)view->data)[bit / 8] >> bit % 8 & ((1 << bits) - 1);
            out[i] = (float)((field ^ sign) - sign);
        }
    } else if (weight_is_dense(view)) {
        convert_numbers(view->type, (const char *)view->data + first * bits / 8, TYPE_FLOAT32, out,
                        count);
    } else {
        Chunk stored;
        weight_read(view, first, count, &stored);
        convert_numbers(view->type, &stored, TYPE_FLOAT32, out, count);
    }
}

typedef struct {
    Weight input, scale, zero_point; // the last has no type when it is omitted
    AxisSplit split;                 // of length 0 for one scale in all
    size_t block_size;
    DataType precision;
    const Tensor *output;
} Job;

// The scales or zero points of a range of elements, one each.
static void spread_parameter(const Job *job, const Weight *parameter, size_t first, size_t count,
                             float *out) {
    size_t length = job->split.length, inner = job->split.inner, block = job->block_size;
    for (size_t done = 0, run; done < count; done += run) {
        size_t index = 0, left = count, at = first + done;
        bool moves = false;
        if (length > 0) {
            size_t line = at / inner, position = line % length;
            moves = (inner == 1) == (block == 0);
            index = block ? (line / length * ceil_div(length, block) + position / block) * inner +
                                at % inner
                          : position;
            left = inner > 1 ? inner - at % inner : length - position;
            if (inner == 1 && block) left = MIN(left, block - position % block);
        }
        run = MIN(left, count - done);
        read_floats(parameter, index, moves ? run : 1, out + done);
        float value = out[done];
        for (size_t i = 0; !moves && i < run; i++) out[done + i] = value;
    }
}

typedef struct {
    float values[CHUNK], scales[CHUNK], zero_points[CHUNK];
} Operands;

// `fresh` says that the operands do not hold the parameters of an earlier, whole chunk.
static void load_operands(const Job *job, size_t first, size_t count, bool fresh,
                          Operands *operands) {
    read_floats(&job->input, first, count, operands->values);
    if (!fresh && job->split.length == 0) return;
    spread_parameter(job, &job->scale, first, count, operands->scales);
    if (job->zero_point.type)
        spread_parameter(job, &job->zero_point, first, count, operands->zero_points);
    else
        memset(operands->zero_points, 0, count * sizeof(float));
}

static void dequantize_range(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Job *job = context;
    Operands x;
    for (size_t first = begin; first < end; first += CHUNK) {
        size_t count = MIN(end - first, CHUNK);
        load_operands(job, first, count, first == begin, &x);
        for (size_t i = 0; i < count; i++)
            x.values[i] = (x.values[i] - x.zero_points[i]) * x.scales[i];
        convert_numbers(TYPE_FLOAT32, x.values, job->output->type, element_at(job->output, first),
                        count);
    }
}

// To the nearest even. It is inexact only far outside the range of any quantized type.
static inline float round_even(float value) {
    return value + 0x1.8p23F - 0x1.8p23F;
}

// `first` falls on a byte.
static void store_levels(const float *levels, size_t first, size_t count, const Tensor *output) {
    size_t bits = type_bits(output->type);
    uint8_t *bytes = (uint8_t *)output->data + first * bits / 8;
    if (bits == 8) {
        for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)(int32_t)levels[i];
    } else if (bits == 16) {
        convert_numbers(TYPE_FLOAT32, levels, output->type, bytes, count);
    } else {
        memset(bytes, 0, ceil_div(count * bits, 8));
        for (size_t i = 0, bit = 0; i < count; i++, bit += bits)
            bytes[bit / 8] |= (uint8_t)(((int)levels[i] & ((1 << bits) - 1)) << bit % 8);
    }
}

static inline float level_of(float scaled, float zero_point, float low, float high) {
    float level = round_even(scaled) + zero_point;
    level = level > low ? level : low; // NaN too
    return level < high ? level : high;
}

static void quantize_range(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Job *job = context;
    int levels = 1 << type_bits(job->output->type);
    int least = type_in(job->output->type, TYPES_SIGNED | TYPES_PACKED_SIGNED) ? -levels / 2 : 0;
    float low = (float)least, high = (float)(least + levels - 1);
    Operands x;
    for (size_t first = begin; first < end; first += CHUNK) {
        size_t count = MIN(end - first, CHUNK);
        load_operands(job, first, count, first == begin, &x);
        for (size_t i = 0; i < count; i++) x.values[i] /= x.scales[i];
        if (job->precision != TYPE_FLOAT32) {
            uint16_t halves[CHUNK];
            convert_numbers(TYPE_FLOAT32, x.values, job->precision, halves, count);
            convert_numbers(job->precision, halves, TYPE_FLOAT32, x.values, count);
        }
        for (size_t i = 0; i < count; i++)
            x.values[i] = level_of(x.values[i], x.zero_points[i], low, high);
        store_levels(x.values, first, count, job->output);
    }
}

// ---- Between float32 and bytes with one scale, as around every product of an int8 file

typedef struct {
    const Tensor *x, *y;
    ByteScale how;
} ByteJob;

static void convert_byte_range(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const ByteJob *job = context;
    void *x = element_at(job->x, begin), *y = element_at(job->y, begin);
    if (job->x->type == TYPE_FLOAT32)
        kernels()->quantize_bytes(x, y, end - begin, job->how);
    else
        kernels()->dequantize_bytes(x, y, end - begin, job->how);
}

static void convert_bytes(OpCall *call, ByteScale how) {
    ByteJob job = {call->inputs[0], &call->outputs[0], how};
    team_for_ranges(call->team, tensor_count(job.y), TASK_ELEMENTS, convert_byte_range, &job);
}

static bool find_byte_scale(const OpCall *call, ByteScale *found) {
    const Tensor *x = call->inputs[0], *y = &call->outputs[0], *scale = call->inputs[1];
    const Tensor *bytes = x->type == TYPE_FLOAT32 ? y : x, *floats = bytes == x ? y : x;
    const Tensor *zero = op_input(call, 2);
    if (type_bits(bytes->type) != 8 || floats->type != TYPE_FLOAT32 || !x->data ||
        scale->type != TYPE_FLOAT32 || !is_per_tensor(scale) ||
        ((const Quantization *)call->params)->precision)
        return false;
    *found = (ByteScale){.is_signed = bytes->type == TYPE_INT8};
    Weight view = op_view(call, 1);
    weight_read(&view, 0, 1, &found->scale);
    if (zero) found->zero = byte_at(op_view(call, 2).data, zero->type, 0);
    return true;
}

// ---- The operators

static Status run_scaled(OpCall *call, TeamRangeWork *work) {
    ByteScale bytes;
    if (find_byte_scale(call, &bytes)) {
        convert_bytes(call, bytes);
        return OK;
    }
    const Quantization *how = call->params;
    Job job = {op_view(call, 0), op_view(call, 1), .block_size = (size_t)how->block_size,
               .precision = how->precision ? how->precision : call->inputs[1]->type,
               .output = &call->outputs[0]};
    if (op_input(call, 2)) job.zero_point = op_view(call, 2);
    if (!is_per_tensor(call->inputs[1])) {
        int axis;
        TRY(normalize_axis(how->axis, call->inputs[0]->rank, &axis));
        job.split = split_at_axis(call->inputs[0], axis);
    }
    team_for_ranges(call->team, tensor_count(job.output), TASK_ELEMENTS, work, &job);
    return OK;
}

static Status shape_quantize(OpCall *call) {
    const Tensor *zero_point = op_input(call, 2);
    DataType type = ((const Quantization *)call->params)->output_type;
    TRY(require_type(call->inputs[0], TYPES_SCALE | TYPE_SET(TYPE_INT32), "the input"));
    TRY(describe_scaled(call, type ? type : zero_point ? zero_point->type : TYPE_UINT8));
    TRY(require_same_type(&call->outputs[0], zero_point));
    return require_type(&call->outputs[0], TYPES_QUANTIZED, "the result");
}

static Status run_quantize(OpCall *call) {
    return run_scaled(call, quantize_range);
}

static Status shape_dequantize(OpCall *call) {
    DataType type = ((const Quantization *)call->params)->output_type;
    TRY(require_type(call->inputs[0], TYPES_QUANTIZED | TYPE_SET(TYPE_INT32), "the input"));
    TRY(require_same_type(call->inputs[0], op_input(call, 2)));
    TRY(describe_scaled(call, type ? type : call->inputs[1]->type));
    return require_type(&call->outputs[0], TYPES_SCALE, "the result");
}

static Status run_dequantize(OpCall *call) {
    return run_scaled(call, dequantize_range);
}

#define SCALED(op_name, shape_function, run_function)                                              \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = MIN_OPSET,                                                                        \
        .min_inputs = 2,                                                                           \
        .max_inputs = 3,                                                                           \
        .max_outputs = 1,                                                                          \
        .view_inputs = 7,                                                                          \
        .params_size = sizeof(Quantization),                                                       \
        .parse = parse_quantization,                                                               \
        .shape = shape_function,                                                                   \
        .run = run_function,                                                                       \
    }

const Operator OP_QUANTIZE_LINEAR = SCALED("QuantizeLinear", shape_quantize, run_quantize);
const Operator OP_DEQUANTIZE_LINEAR = SCALED("DequantizeLinear", shape_dequantize, run_dequantize);

static Status shape_dynamic_quantize(OpCall *call) {
    const Tensor *input = call->inputs[0];
    TRY(require_type(input, TYPE_SET(TYPE_FLOAT32), "the input"));
    if (call->output_count != 3) return fail(ERR_INVALID, "it must have 3 outputs");
    tensor_describe(&call->outputs[0], TYPE_UINT8, input->rank, input->dims);
    tensor_describe(&call->outputs[1], TYPE_FLOAT32, 0, nullptr);
    tensor_describe(&call->outputs[2], TYPE_UINT8, 0, nullptr);
    return OK;
}

// A thread's own, on a cache line of its own.
typedef struct {
    alignas(CACHE_LINE) float low;
    float high;
} Extent;

typedef struct {
    const float *x;
    Extent *extents;
} Survey;

static void survey_range(void *context, size_t begin, size_t end, int thread) {
    const Survey *survey = context;
    Extent *extent = &survey->extents[thread];
    kernels()->widen_range(survey->x + begin, end - begin, &extent->low, &extent->high);
}

static Status run_dynamic_quantize(OpCall *call) {
    size_t count = tensor_count(call->inputs[0]), threads = (size_t)team_size(call->team);
    Survey survey = {call->inputs[0]->data,
                     call->host->scratch(call->host, threads * sizeof(Extent))};
    TRY_ALLOC(survey.extents);
    memset(survey.extents, 0, threads * sizeof(Extent));
    team_for_ranges(call->team, count, TASK_ELEMENTS, survey_range, &survey);
    float low = 0, high = 0, *scale = call->outputs[1].data;
    for (size_t i = 0; i < threads; i++) {
        low = MIN(low, survey.extents[i].low);
        high = MAX(high, survey.extents[i].high);
    }
    uint8_t *zero_point = call->outputs[2].data;
    *scale = high == low ? 1 : (high - low) / UINT8_MAX;
    *zero_point = (uint8_t)round_even(fminf(fmaxf(-low / *scale, 0), UINT8_MAX));
    convert_bytes(call, (ByteScale){*scale, *zero_point});
    return OK;
}

const Operator OP_DYNAMIC_QUANTIZE_LINEAR = {
    .name = "DynamicQuantizeLinear",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 3,
    .shape = shape_dynamic_quantize,
    .run = run_dynamic_quantize,
};
