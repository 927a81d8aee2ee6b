#include "schema/names/confined_demangle.h"

#include <libiberty/demangle.h>
#include <stdio.h>
#include <stdlib.h>

#include "schema/base/vec.h"
#include "schema/base/words.h"
#include "schema/names/confined_heap.h"
#include "schema/names/signature.h"

enum {
    FEW_REFERENCES = 32,
    MAX_PLACEHOLDERS = 16,
    CONFINED_LIMIT = 8 * DEMANGLED_MAX_SIZE, /* buffers double, and the old ones are not reused */
};

bool has_many_references(const char *name)
{
    size_t references = 0;
    for (const char *at = name; (at = strchr(at + 1, 'S'));)
        references++;
    return references > FEW_REFERENCES;
}

/* These two are bound to the confined heap. */
char *llvm_demangle(const char *name, char *buffer, size_t *size, int *status);
char *d_demangle(const char *name, int options);

static char *read_new_cplus(const char *name)
{
    return llvm_demangle(name, NULL, NULL, NULL);
}

static char *read_d(const char *name)
{
    return d_demangle(name, DMGL_DLANG);
}

static bool call_confined(struct buffer *out, confined_function *read, const char *name)
{
    out->size = 0;
    return confined_call(read, name, CONFINED_LIMIT, out) && out->size <= DEMANGLED_MAX_SIZE;
}

static bool is_folded_operator(const char *code)
{
    static const char codes[] = "aa an aN aS cm ds dv dV eo eO eq ge gt le ls lS lt mi mI ml mL ne "
                                "oo or oR pl pL pm rm rM rs rS ";
    return code[0] && code[1] && strstr(codes, (char[]){code[0], code[1], ' ', 0});
}

/* LLVM prints a pack expansion before it finds the pack empty, and takes the text back. So the
 * limit on output does not bound nested ones. It does once they are qualifiers and signs, whose
 * codes are as long, and as harmless in an identifier. */
static bool expansions_are_bounded(struct buffer *out, char *name)
{
    bool has_any = false;
    for (char *at = name; *at; at++) {
        bool is_fold = at[0] == 'f' && at[1] && strchr("lrLR", at[1]) && is_folded_operator(at + 2);
        const char *other = NULL;
        if (at[0] == 'D' && at[1] == 'p')
            other = "VK";
        else if (is_fold && at[1] >= 'a')
            other = "ngng";
        else if (is_fold || (at[0] == 's' && at[1] == 'p'))
            other = "ng";
        for (size_t i = 0; other && other[i]; i++, has_any = true)
            at[i] = other[i];
    }
    return !has_any || call_confined(out, read_new_cplus, name);
}

/* The argument that a placeholder stands for, as the demangler prints it in one more parameter. It
 * stays empty for a pack, for a type with a declarator, and where a class may have that name. */
static void ask_for_argument(const char *name, const char *text, struct bytes placeholder,
                             struct buffer *ret)
{
    struct buffer question = {0};
    put_text(&question, name);
    put_text(&question, "Dp");
    put_bytes(&question, placeholder.data, placeholder.size);
    put_bytes(&question, "_", 2);
    char as_class[16];
    snprintf(as_class, sizeof(as_class), "%d%.*s", (int)placeholder.size,
             (int)MIN(placeholder.size, 2), placeholder.data);
    const char *end = strrchr(text, ')');
    ret->failed = question.failed;
    bool is_known = !question.failed && end && placeholder.size <= 2 && !strstr(name, as_class) &&
                    confined_call(read_new_cplus, (const char *)question.data, CONFINED_LIMIT, ret);
    free(question.data);
    size_t before = is_known ? (size_t)(end - text) + strlen(", ") : 0;
    struct bytes argument =
        is_known && ret->size > before ? text_from(buffer_bytes(ret), before) : (struct bytes){0};
    if (!is_known || !take_suffix(&argument, end) || !take_suffix(&argument, "...") ||
        text_has(argument, "(") || text_has(argument, "["))
        argument.size = 0;
    if (argument.size)
        memmove(ret->data, argument.data, argument.size);
    ret->size = argument.size;
}

static void fill_placeholders(struct buffer *out, const char *name)
{
    put_u8(out, 0);
    if (out->failed)
        return;
    const char *text = (const char *)out->data;
    struct buffer filled = {0}, argument = {0};
    size_t at = 0, left = MAX_PLACEHOLDERS;
    for (struct bytes word; left-- && (word = next_placeholder(text, at)).size;) {
        size_t start = (size_t)((const char *)word.data - text);
        put_bytes(&filled, text + at, start - at);
        at = start + word.size;
        buffer_reset(&argument);
        ask_for_argument(name, text, word, &argument);
        struct bytes type = argument.size ? buffer_bytes(&argument) : word,
                     rest = bytes_of_string(text + at);
        /* An lvalue reference stays one, whatever reference is made of it. */
        if (type.data[type.size - 1] == '&' && type.data[type.size - 2] != '&') {
            take_prefix(&rest, " const");
            if (take_prefix(&rest, "&&") || take_prefix(&rest, "&"))
                at = (size_t)((const char *)rest.data - text);
        } else if (type.data[type.size - 1] == '&') {
            type = word;
        }
        put_bytes(&filled, type.data, type.size);
        filled.failed |= argument.failed;
    }
    put_text(&filled, text + at);
    free(argument.data);
    free(out->data);
    *out = filled;
}

/* A suffix such as ".cold" is shown as libiberty shows it. */
static void put_clone_suffixes(struct buffer *out, const char *suffix)
{
    while (*suffix) {
        size_t size = 1 + strcspn(suffix + 1, ".");
        while (suffix[size] && suffix[size + 1] >= '0' && suffix[size + 1] <= '9')
            size += 1 + strcspn(suffix + size + 1, ".");
        put_text(out, " [clone ");
        put_bytes(out, suffix, size);
        put_u8(out, ']');
        suffix += size;
    }
}

static void keep_name_only(struct buffer *out)
{
    put_u8(out, 0);
    if (out->failed)
        return;
    struct bytes name = name_without_signature((const char *)out->data);
    memmove(out->data, name.data, name.size);
    out->size = name.size;
}

bool demangle_confined(const char *mangled, bool with_signature, struct buffer *out)
{
    size_t size = strcspn(mangled, ".");
    char *name = strndup(mangled, size);
    out->failed |= !name;
    bool is_d = mangled[1] == 'D';
    bool ok = name && !out->failed &&
              (is_d || !has_many_references(name) || expansions_are_bounded(out, name)) &&
              call_confined(out, is_d ? read_d : read_new_cplus, memcpy(name, mangled, size));
    if (ok && with_signature && !is_d && strchr(name, 'Q'))
        fill_placeholders(out, name);
    free(name);
    if (ok && with_signature)
        put_clone_suffixes(out, mangled + size);
    else if (ok)
        keep_name_only(out);
    return ok;
}
