// Strided copies: every operator that rearranges a tensor by rule ends here.
#include "ops/general/walk.h"

enum { TO, FROM };
enum { TRANSPOSE_COLUMNS = 256 };

static SPECIALIZED void copy_row_of(size_t size, char *restrict to, ptrdiff_t to_step,
                                    const char *restrict from, ptrdiff_t from_step, size_t count) {
    if (from_step == 0 && to_step == (ptrdiff_t)size)
        for (size_t i = 0; i < count; i++) memcpy(to + i * size, from, size);
    else
        for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
            memcpy(to + i * to_step, from + i * from_step, size);
}

static void copy_plane(const void *context, const Plane *plane) {
    size_t size = *(const size_t *)context, count = plane->columns.size;
    ptrdiff_t to_step = plane->columns.steps[TO], from_step = plane->columns.steps[FROM];
    for (ptrdiff_t row = 0; row < (ptrdiff_t)plane->rows.size; row++) {
        char *to = plane->data[TO] + row * plane->rows.steps[TO];
        const char *from = plane->data[FROM] + row * plane->rows.steps[FROM];
        if (from_step == (ptrdiff_t)size && to_step == from_step)
            memcpy(to, from, count * size);
        else if (size == 4)
            copy_row_of(4, to, to_step, from, from_step, count);
        else if (size == 8)
            copy_row_of(8, to, to_step, from, from_step, count);
        else if (size == 1)
            copy_row_of(1, to, to_step, from, from_step, count);
        else if (size == 2)
            copy_row_of(2, to, to_step, from, from_step, count);
        else
            copy_row_of(size, to, to_step, from, from_step, count);
    }
}

typedef uint32_t Words __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t WordPairs __attribute__((vector_size(16), aligned(1), may_alias));

static inline void transpose_4x4(char *to, ptrdiff_t to_step, const char *from,
                                 ptrdiff_t from_step) {
    Words a = *(const Words *)from, b = *(const Words *)(from + from_step);
    Words c = *(const Words *)(from + 2 * from_step), d = *(const Words *)(from + 3 * from_step);
    WordPairs ab_low = (WordPairs)(Words){a[0], b[0], a[1], b[1]};
    WordPairs ab_high = (WordPairs)(Words){a[2], b[2], a[3], b[3]};
    WordPairs cd_low = (WordPairs)(Words){c[0], d[0], c[1], d[1]};
    WordPairs cd_high = (WordPairs)(Words){c[2], d[2], c[3], d[3]};
    *(WordPairs *)to = (WordPairs){ab_low[0], cd_low[0]};
    *(WordPairs *)(to + to_step) = (WordPairs){ab_low[1], cd_low[1]};
    *(WordPairs *)(to + 2 * to_step) = (WordPairs){ab_high[0], cd_high[0]};
    *(WordPairs *)(to + 3 * to_step) = (WordPairs){ab_high[1], cd_high[1]};
}

typedef uint16_t Halves __attribute__((vector_size(16), aligned(1), may_alias));

// Interleaving the first four rows with the last four, three times over, transposes them.
static inline void transpose_8x8(char *to, ptrdiff_t to_step, const char *from,
                                 ptrdiff_t from_step) {
    Halves rows[4][8];
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) rows[0][i] = *(const Halves *)(from + i * from_step);
#pragma GCC unroll 12
    for (int step = 0; step < 12; step++) {
        int round = step / 4, i = step % 4;
        Halves a = rows[round][i], b = rows[round][i + 4];
        rows[round + 1][2 * i] = (Halves){a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]};
        rows[round + 1][2 * i + 1] = (Halves){a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) *(Halves *)(to + i * to_step) = rows[3][i];
}

static Plane part_of(const Plane *plane, size_t row, size_t rows, size_t column, size_t columns) {
    Plane part = *plane;
    for (int i = TO; i <= FROM; i++)
        part.data[i] +=
            (ptrdiff_t)row * plane->rows.steps[i] + (ptrdiff_t)column * plane->columns.steps[i];
    part.rows.size = rows;
    part.columns.size = columns;
    return part;
}

// The source runs along the rows' axis and the target along the columns'. Strips of one cache
// line's width use up each line of the target while it is at hand.
static SPECIALIZED void transpose_in_squares(size_t size, const Plane *plane) {
    size_t side = sizeof(Words) / size, width = CACHE_LINE / size;
    ptrdiff_t to_step = plane->rows.steps[TO], from_step = plane->columns.steps[FROM];
    size_t rows = plane->rows.size / side * side, columns = plane->columns.size / side * side;
    char *to = plane->data[TO];
    const char *from = plane->data[FROM];
    for (size_t strip = 0; strip < columns; strip += width)
        for (size_t row = 0; row < rows; row += side)
            for (size_t column = strip; column < MIN(strip + width, columns); column += side)
                (size == 4 ? transpose_4x4 : transpose_8x8)(
                    to + (ptrdiff_t)row * to_step + column * size, to_step,
                    from + (ptrdiff_t)column * from_step + row * size, from_step);
    if (columns < plane->columns.size) {
        Plane right = part_of(plane, 0, rows, columns, plane->columns.size - columns);
        copy_plane(&size, &right);
    }
    if (rows < plane->rows.size) {
        Plane bottom = part_of(plane, rows, plane->rows.size - rows, 0, plane->columns.size);
        copy_plane(&size, &bottom);
    }
}

static void transpose_plane(const void *context, const Plane *plane) {
    size_t size = *(const size_t *)context;
    if (size == 4)
        transpose_in_squares(4, plane);
    else if (size == 2)
        transpose_in_squares(2, plane);
    else
        copy_plane(context, plane);
}

// Where the source is dense along an outer axis, makes that the rows' axis.
static bool arrange_as_transpose(Walk *walk, ptrdiff_t size) {
    int last = walk->rank - 1;
    if (last < 1 || walk->axes[last].steps[TO] != size || walk->axes[last].steps[FROM] <= size)
        return false;
    for (int i = 0; i < last; i++) {
        if (walk->axes[i].steps[FROM] != size) continue;
        WalkAxis dense = walk->axes[i];
        memmove(&walk->axes[i], &walk->axes[i + 1], (size_t)(last - 1 - i) * sizeof dense);
        walk->axes[last - 1] = dense;
        return true;
    }
    return false;
}

void copy_strided(Team *team, size_t element_size, int rank, const CopyAxis *axes, const void *from,
                  void *to) {
    ptrdiff_t size = (ptrdiff_t)element_size;
    Walk walk;
    walk.rank = 0;
    memcpy(walk.data, (char *[MAX_OPERANDS]){to, (char *)from}, sizeof walk.data);
    for (int i = 0; i < rank; i++) {
        if (axes[i].size == 0) return;
        walk_append(&walk, &(WalkAxis){(size_t)axes[i].size,
                                       {axes[i].to_stride * size, axes[i].from_stride * size}});
    }
    if (arrange_as_transpose(&walk, size))
        walk_run(&walk, team, TRANSPOSE_COLUMNS, transpose_plane, &element_size);
    else
        walk_run(&walk, team, TASK_ELEMENTS, copy_plane, &element_size);
}

void copy_to_dense(Team *team, size_t element_size, int rank, CopyAxis *axes, const void *from,
                   void *to) {
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        axes[i].to_stride = stride;
        stride *= axes[i].size;
    }
    copy_strided(team, element_size, rank, axes, from, to);
}

void copy_permuted(Team *team, const Tensor *from, const int *order, void *to) {
    int64_t strides[MAX_RANK];
    CopyAxis axes[MAX_RANK];
    dense_strides(from->rank, from->dims, strides);
    for (int i = 0; i < from->rank; i++)
        axes[i] = (CopyAxis){from->dims[order[i]], strides[order[i]]};
    copy_to_dense(team, type_size(from->type), from->rank, axes, from->data, to);
}

void copy_elements(Team *team, size_t element_size, size_t count, const void *from, void *to) {
    if (count <= TASK_ELEMENTS)
        copy_bytes(to, from, count * element_size);
    else
        copy_strided(team, element_size, 1, &(CopyAxis){(Dim)count, 1, 1}, from, to);
}

void fill_tensor(Team *team, const void *element, Tensor *tensor) {
    static const uint64_t ZERO = 0;
    static const Span NO_TEXT = {"", 0};
    if (!element) element = tensor->type == TYPE_STRING ? (const void *)&NO_TEXT : &ZERO;
    copy_strided(team, type_size(tensor->type), 1, &(CopyAxis){(Dim)tensor_count(tensor), 0, 1},
                 element, tensor->data);
}
