// The files around the graphs that Optimum and sentence-transformers read.
#pragma once

#include "base/output_set.h"
#include "families/bundle.h"

typedef struct {
    const char *name; // inside the folder
    Span contents;
} SideFile;

// Zeroed is closed.
typedef struct {
    Arena arena;
    const char *path;
    Temporary staging; // a new folder is filled under another name; none if it exists already
    OutputSet outputs; // takes the graphs
    const char *model_name, *model_path; // the second is where to write it
    const char *encoder_path;            // nullptr unless an encoder is kept apart from its decoder
    ARRAY(SideFile) files;
} ExportFolder;

#define SCOPED_EXPORT_FOLDER SCOPED(export_folder_close)

// Refuses a folder in which it would overwrite anything but an earlier export. `tokenizer` may be
// nullptr.
Status export_folder_open(ExportFolder *folder, const char *path, const Bundle *bundle,
                          const Tokenizer *tokenizer, bool has_encoder);
// Adds the other files to the graphs, and puts them all in the place of an earlier export.
Status export_folder_commit(ExportFolder *folder);
// Discards what was not committed.
void export_folder_close(ExportFolder *folder);
