/* A library that is mapped straight from an APK, where it is stored uncompressed at a page's start.
 */
#pragma once

#include <limits.h>

#include "schema/base/bytes.h"

struct zip_member {
    uint64_t start, size; /* in the APK */
    char path[PATH_MAX];  /* APK!/MEMBER, as Android writes it */
};

bool is_named_like_apk(const char *path);

/* The ELF member that holds a file offset. `path` is the APK's. False if there is none. */
bool zip_member_at(int descriptor, const char *path, uint64_t offset, struct zip_member *ret);
