/* How a mangled name is found by its plain one: the posting blocks list it under a hash of its
 * identifier, which is "push_back" for std::vector<int>::push_back(int&&). The keys are stored, so
 * their definition, in docs/format-blocks.md, is part of the format. */
#pragma once

#include "schema/base/error.h"
#include "schema/names/identifier.h"

uint32_t name_key(struct bytes identifier);

/* The key of a name as it is stored. *ret_has_key is false if it is not mangled. */
enum fault mangled_name_key(const char *name, bool *ret_has_key, uint32_t *ret);
