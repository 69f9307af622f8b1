// Files that belong together, such as a model and its data. All take their names, or none does.
#pragma once

#include "base/memory.h"
#include "base/sink.h"

// Zeroed is empty.
typedef struct {
    const char *folder; // for the temporary files; nullptr puts each beside its final name
    bool is_private;    // the final names are in a temporary folder, which nobody else writes to
    Arena arena;
    ARRAY(struct Replacement *) replacements;
} OutputSet;

#define SCOPED_OUTPUT_SET SCOPED(output_set_close)

// The set commits and closes the file. Add a file before those that it refers to.
Status output_set_add(OutputSet *set, const char *path, OutputFile **file);
// The commit removes that file, if there is one, unless the set has a new one for it.
Status output_set_remove(OutputSet *set, const char *path);

// Old and new files are never found side by side, and a failure brings the old ones back.
Status output_set_commit(OutputSet *set);
// Discards what was not committed.
void output_set_close(OutputSet *set);
