#include "formats/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static Status load(Library *library) {
    void *handle = nullptr;
#ifdef SARD_IN_WHEEL // python/wheel.cmake says why
    char stand_in[64];
    snprintf(stand_in, sizeof stand_in, "$ORIGIN/libsard-%s.so", library->title);
    handle = dlopen(stand_in, RTLD_LAZY | RTLD_LOCAL);
#endif
    for (const char *const *file = library->files; *file && !handle; file++)
        handle = dlopen(*file, RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return fail(ERR_UNSUPPORTED, "this needs the %s library, which is not installed (%s)",
                    library->title, dlerror());
    for (size_t i = 0; library->names[i]; i++) {
        void *function = dlsym(handle, library->names[i]);
        if (!function)
            return fail(ERR_UNSUPPORTED, "the installed %s library lacks %s", library->title,
                        library->names[i]);
        memcpy((char *)library->functions + i * sizeof function, &function, sizeof function);
    }
    if (library->start) TRY(library->start());
    library->loaded = true;
    return OK;
}

Status library_load(Library *library) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    Status status = library->loaded ? OK : load(library);
    pthread_mutex_unlock(&mutex);
    return status;
}
