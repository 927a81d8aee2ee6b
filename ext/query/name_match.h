/* The ways in which a user may spell a stored name. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/error.h"

/* Whether a name that is followed by this is still that name: a version, template arguments, or
 * the mark of a compiler's clone. Stubs and cold parts are not. */
bool is_variant_suffix(const char *suffix);

/* False if the demangled name cannot have this identifier. Much quicker than demangling. */
bool may_have_identifier(struct bytes mangled, struct bytes identifier);

/* Whether `wanted` is the demangled name, or what is left of it without any of: its parameters, its
 * template arguments, its leading scopes. Only memory fails. */
enum fault name_matches(const char *mangled, const char *demangled, const char *wanted, bool *ret);
