/* The parts of a demangled C++ or D name. */
#pragma once

#include "schema/base/bytes.h"

/* LLVM leaves a template parameter as "T", "T0" and so on where a constraint used it first. The
 * next such word in the return type or the parameters, at or after `from`; empty if there is none.
 */
struct bytes next_placeholder(const char *text, size_t from);

/* The qualified name, without return type, parameters, qualifiers and constraints. */
struct bytes name_without_signature(const char *text);

/* Of the qualifiers at `text`, if they are those of a function that holds a local name, as in
 * "f() const::Local"; else 0. */
size_t size_of_local_qualifiers(const char *text);
