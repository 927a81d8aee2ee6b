/* How a mangled name is found by its plain one: the posting blocks list it under a hash of its
 * identifier, which is "push_back" for std::vector<int>::push_back(int&&). The keys are stored, so
 * their definition, in docs/format-blocks.md, is part of the format. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/error.h"

/* Letters, digits, '_', '$' and all beyond ASCII. */
static inline bool is_identifier_byte(uint8_t byte)
{
    return (uint8_t)((byte | 0x20) - 'a') < 26 || (uint8_t)(byte - '0') < 10 || byte == '_' ||
           byte == '$' || byte >= 0x80;
}

/* 1 for an opening bracket of any kind, -1 for a closing one, else 0. */
static inline int bracket_step(char character)
{
    return (character == '<' || character == '(' || character == '[' || character == '{') -
           (character == '>' || character == ')' || character == ']' || character == '}');
}

/* The identifier, or operator, that starts at `text`; empty if none does. */
struct bytes identifier_at(const char *text);

bool is_operator_name(struct bytes identifier);

/* The identifier of a demangled name. Parameters and qualifiers may follow it. */
struct bytes name_identifier(const char *text);

uint32_t name_key(struct bytes identifier);

/* The key of a name as it is stored. *ret_has_key is false if it is not mangled. */
enum fault mangled_name_key(const char *name, bool *ret_has_key, uint32_t *ret);
