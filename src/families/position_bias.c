// The scores that T5 and MPNet add for the distance between a query and a key.
#include <math.h>
#include <stdlib.h>

#include "families/blocks.h"

enum { DISTANCE_LIMIT = 1 << 20 };

// Half of a direction's buckets are for one distance each. The rest widen logarithmically; the
// arithmetic is float32 because PyTorch's decides the borders.
static int64_t distance_bucket(int distance, DistanceBuckets buckets) {
    int side = (int)buckets.count >> buckets.both_ways, exact = side / 2;
    int size = buckets.both_ways ? abs(distance) : MAX(-distance, 0);
    int first = buckets.both_ways && distance > 0 ? side : 0;
    if (size < exact) return first + size;
    float share =
        logf((float)size / (float)exact) / (float)log((double)buckets.max_distance / exact);
    return first + MIN(exact + (int)(share * (float)(side - exact)), side - 1);
}

// For the distances from minus to plus max_distance.
static Value *list_buckets(Builder *builder, DistanceBuckets buckets) {
    size_t exact = (buckets.count >> buckets.both_ways) / 2, count = 2 * buckets.max_distance + 1;
    if (exact == 0 || buckets.max_distance <= exact || buckets.max_distance > DISTANCE_LIMIT) {
        builder_fail(builder, fail(ERR_UNSUPPORTED,
                                   "%zu distance buckets cannot cover a distance "
                                   "of %zu",
                                   buckets.count, buckets.max_distance));
        return nullptr;
    }
    SCOPED(mem_release) int64_t *list = mem_alloc(count, sizeof *list);
    if (!list) builder_fail(builder, ERR_MEMORY);
    for (size_t i = 0; list && i < count; i++)
        list[i] = distance_bucket((int)i - (int)buckets.max_distance, buckets);
    return emit_ints(builder, (IntList){list, count});
}

Value *relative_position_bias(Builder *builder, Value *table, Value *queries, Value *keys,
                              DistanceBuckets buckets) {
    Value *rows = apply(builder, "Gather", table, list_buckets(builder, buckets));
    Value *by_distance = transpose(builder, rows, INTS(1, 0));

    int64_t farthest = (int64_t)buckets.max_distance;
    keys = apply(builder, "Add", keys, emit_int(builder, farthest));
    Value *distances = apply(builder, "Sub", keys, insert_axes(builder, queries, INTS(1)));
    Value *lowest = emit_int(builder, 0), *highest = emit_int(builder, 2 * farthest);
    Value *columns = emit(builder, "Clip", VALUES(distances, lowest, highest), NO_ATTRS);
    Value *bias = emit(builder, "Gather", VALUES(by_distance, columns), ATTRS(INT_ATTR("axis", 1)));
    return insert_axes(builder, bias, INTS(0));
}
