// The files around the graphs that Optimum and sentence-transformers read.
#pragma once

#include "base/sink.h"
#include "families/bundle.h"

typedef struct {
    const char *name; // inside the folder
    Span contents;
} SideFile;

// Zeroed is closed.
typedef struct {
    Arena arena;
    const char *path;
    const char *staging; // a new folder is filled under this name; NULL if it exists already
    const char *model_name, *model_path; // the second is where to write it
    const char *encoder_path;            // NULL unless an encoder is kept apart from its decoder
    ARRAY(SideFile) files;
} ExportFolder;

#define SCOPED_EXPORT_FOLDER SCOPED(export_folder_close)

// Refuses a folder in which it would overwrite anything but an earlier export. `tokenizer` may be
// NULL.
Status export_folder_open(ExportFolder *folder, const char *path, const Bundle *bundle,
                          const Tokenizer *tokenizer, bool has_encoder);
// Call this once the model has passed its check, and before it takes its name.
Status export_folder_write_files(ExportFolder *folder);
// Gives a new folder its name, or removes what is left of an earlier export.
Status export_folder_commit(ExportFolder *folder, bool model_has_data, bool encoder_has_data);
// Discards a new folder that was not committed.
void export_folder_close(ExportFolder *folder);
