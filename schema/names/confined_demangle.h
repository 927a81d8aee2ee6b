/* D, and the C++ that libiberty does not know: concepts, explicit `this` and _BitInt. */
#pragma once

#include "schema/base/bytes.h"

/* Back-references let a short name expand exponentially. */
enum { DEMANGLED_MAX_SIZE = 1 << 20 };

/* Replace the text of `out`. False if the name cannot be read, or `out` has failed. */
bool demangle_confined(const char *mangled, bool with_signature, struct buffer *out);

/* Whether a C++ name has enough back-references to take long. */
bool has_many_references(const char *name);
