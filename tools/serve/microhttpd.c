#include "tools/serve/microhttpd.h"

struct microhttpd http;

bool microhttpd_load(struct error *error)
{
    static const char *const names[] = {MICROHTTPD(LIBRARY_NAME) NULL};
    return library_load("libmicrohttpd.so.12", "libmicrohttpd12", names, &http, error);
}
