/* The words of a demangled name. */
#pragma once

#include "schema/base/bytes.h"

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

/* Of an identifier that was found at `text`, with all that belongs to an operator's name. */
size_t size_of_word(const char *text, struct bytes identifier);

/* Of the group that `text` opens, with what closes it; 0 if nothing does. Within parentheses, angle
 * brackets may be comparisons. */
size_t size_of_group(const char *text);

/* The identifier of a demangled name. Parameters and qualifiers may follow it. */
struct bytes name_identifier(const char *text);
