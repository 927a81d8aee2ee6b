#pragma once

/* A demangled name without return type, parameters and template arguments. The caller frees it;
 * NULL when memory runs out. */
char *short_name(const char *name);
