#include "ingest/inputs/library.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(const char *soname, const char *package, const char *const *names,
                  void *functions, struct error *error)
{
    void *function;
    memcpy(&function, functions, sizeof(function));
    if (function)
        return true;
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    size_t count = 0;
    while (names[count])
        count++;
    /* The first field comes last, since it says that all are there. */
    while (library && count && (function = dlsym(library, names[count - 1])))
        memcpy((char *)functions + --count * sizeof(function), &function, sizeof(function));
    return !count || fail(error, FAULT_IO, "this needs %s (on Debian, install %s): %s", soname,
                          package, dlerror());
}
