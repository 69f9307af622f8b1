#pragma once

#include "formats/records/row.h"

// Adds the texts that one JSON object holds under the columns' names.
Status json_line_read(Span line, const Columns *columns, Row *texts);
