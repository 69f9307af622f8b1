// Finds the datasets in an HDF5 file of the first layout, the one that h5py and so Keras write.
// The HDF5 library is not used, because a few damaged bytes can make it loop and allocate for ever.
#pragma once

#include "base/weight.h"

typedef struct {
    const char *path; // from the root, with slashes
    Weight weight;    // over the file's own bytes
    bool marked;      // whether the root's child that it lies under has the visitor's attribute
} Hdf5Dataset;

typedef struct {
    const char *attribute; // the start of its name
    Status (*visit)(void *context, const Hdf5Dataset *dataset);
    void *context;
} Hdf5Visitor;

Status hdf5_visit(Span file, Hdf5Visitor visitor);
