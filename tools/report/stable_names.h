/* Names without what differs from one build to the next. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Compilers number the parts and copies that they make of a function or variable. In Go, dots are
 * part of the name. */
size_t size_without_suffixes(const char *linkage_name, bool is_go);

/* Rust's older names end in a hash, which changes with the compiler and its options. */
void cut_rust_hash(char *demangled);
