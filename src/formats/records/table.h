// CSV and its kin, fed line by line. The header shows which separator is in use.
#pragma once

#include "formats/records/row.h"

typedef struct Table Table;

// It lives until the arena is freed. The columns must outlive it.
Status table_create(Arena *arena, const Columns *columns, Table **table);

// If the line completes a row below the header, adds its texts and sets the line where it began.
// Messages name the line.
Status table_feed(Table *table, Span line, size_t number, Row *texts, size_t *first_line);

// Refuses input that ended without a header, or inside quotes.
Status table_finish(Table *table);
