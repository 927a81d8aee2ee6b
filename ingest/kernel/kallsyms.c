#include "ingest/kernel/kallsyms.h"

#include <ctype.h>
#include <stdio.h>

#include "ingest/inputs/text_decoder.h"
#include "ingest/traces/stream.h"
#include "schema/base/hash.h"
#include "schema/base/words.h"

enum { MAX_LIST_SIZE = 256 << 20, MAX_MODULES = 4096, PAGE = 4096, MIN_ADDRESS_DIGITS = 8 };

/* The list does not say where the kernel was linked. On x86-64 that is one address, unless
 * CONFIG_PHYSICAL_START was changed. Other kernels, and all modules, are stored where the addresses
 * of a vmlinux or .ko file never are, so that such a file can join the build later. */
#define X86_64_LINK_ADDRESS UINT64_C(0xffffffff81000000)
#define APART_ADDRESS (UINT64_C(1) << 48)

struct line {
    uint64_t address;
    char type;
    struct bytes name, module;
};

static struct bytes take_word(struct bytes *text)
{
    struct bytes taken = {text->data, 0};
    while (taken.size < text->size && !isblank(text->data[taken.size]))
        taken.size++;
    *text = bytes_trim(text_from(*text, taken.size));
    return taken;
}

/* Blank lines are passed over. */
static bool take_filled_line(struct bytes *text, struct bytes *ret)
{
    *text = bytes_trim(*text);
    return take_line(text, true, ret);
}

static bool parse_line(struct bytes text, struct line *ret)
{
    struct bytes digits = take_word(&text);
    struct bytes type = take_word(&text);
    ret->name = take_word(&text);
    ret->module = (struct bytes){0};
    if (digits.size < MIN_ADDRESS_DIGITS || !hex_parse_u64(digits, &ret->address) ||
        type.size != 1 || !ret->name.size)
        return false;
    ret->type = (char)type.data[0];
    if (!text.size)
        return true;
    if (text.size < 3 || text.data[0] != '[' || text.data[text.size - 1] != ']')
        return false;
    ret->module = (struct bytes){text.data + 1, text.size - 2};
    return true;
}

bool kallsyms_detect(struct bytes head)
{
    struct buffer decoded = {0};
    struct error unused;
    if (!text_decode_all(head, &decoded, &unused))
        decoded.size = 0;
    struct bytes text = buffer_bytes(&decoded), first;
    struct line line;
    bool is_list = take_filled_line(&text, &first) && parse_line(first, &line);
    free(decoded.data);
    return is_list;
}

static bool is_code(char type)
{
    return type && strchr("tTwW", type);
}

/* BPF programs and trampolines come and go, and belong to no build. */
static bool is_generated(struct bytes module)
{
    static const char builtin[] = "__builtin__";
    return bytes_equal(module, bytes_of_string("bpf")) ||
           (module.size >= strlen(builtin) && !memcmp(module.data, builtin, strlen(builtin)));
}

static bool find_part(struct kallsyms *list, struct bytes module, struct kernel_part **ret,
                      struct error *error)
{
    size_t index = module.size ? list->parts.count - 1 : 0;
    while (index && !bytes_equal(bytes_of_string(list->parts.items[index].name), module))
        index--;
    if (module.size && !index) {
        if (list->parts.count > MAX_MODULES)
            return fail(error, FAULT_CORRUPT, "it lists more than %d modules", MAX_MODULES);
        struct kernel_part part = {arena_copy(&list->names, module), .stored = APART_ADDRESS};
        if (!part.name || !vec_push(&list->parts, part))
            return fail_nomem(error);
        index = list->parts.count - 1;
    }
    *ret = &list->parts.items[index];
    return true;
}

static bool add_lines(struct kallsyms *list, struct bytes text, struct error *error)
{
    if (!vec_push(&list->parts, (struct kernel_part){0}))
        return fail_nomem(error);
    struct bytes words;
    for (size_t number = 1; take_filled_line(&text, &words); number++) {
        struct line line;
        struct kernel_part *part;
        if (!parse_line(words, &line))
            return fail(error, FAULT_CORRUPT, "symbol %zu is not 'ADDRESS TYPE NAME [MODULE]'",
                        number);
        if (is_generated(line.module))
            continue;
        if (!find_part(list, line.module, &part, error))
            return false;
        struct listed_symbol symbol = {line.address, arena_copy(&list->names, line.name),
                                       line.type};
        if (!symbol.name || !vec_push(&part->symbols, symbol))
            return fail_nomem(error);
    }
    return true;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct listed_symbol *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: strcmp(a->name, b->name);
}

/* Per-CPU variables do not move with the kernel, and a module's data need not follow its code. */
static void keep_own_symbols(struct kernel_part *part)
{
    size_t kept = 0;
    for (size_t i = 0; i < part->symbols.count; i++) {
        const struct listed_symbol *symbol = &part->symbols.items[i];
        bool moves = part->name ? is_code(symbol->type) : toupper(symbol->type) != 'A';
        if (moves && symbol->address >= part->start)
            part->symbols.items[kept++] = *symbol;
    }
    part->symbols.count = kept;
    vec_sort(&part->symbols, compare_symbols);
}

static bool locate_kernel(struct kallsyms *list, struct error *error)
{
    struct kernel_part *kernel = list->parts.items;
    bool has_address = false;
    for (size_t i = 0; i < kernel->symbols.count && !has_address; i++)
        has_address = kernel->symbols.items[i].address;
    if (kernel->symbols.count && !has_address)
        return fail(error, FAULT_NOT_FOUND,
                    "its addresses are hidden (kernel.kptr_restrict); read it as root");
    kernel->start = kernel_part_address(kernel, "_text") ?: kernel_part_address(kernel, "_stext");
    /* Without its end, a copy that was cut short would give one name to all that is missing. */
    if (!kernel->start || !kernel_part_address(kernel, "_etext"))
        return fail(error, FAULT_CORRUPT,
                    "it lacks _stext or _etext: it is cut short, or no list of a whole kernel");
    list->is_x86_64 = kernel_part_address(kernel, "entry_SYSCALL_64");
    kernel->stored = list->is_x86_64 ? X86_64_LINK_ADDRESS : APART_ADDRESS;
    keep_own_symbols(kernel);
    return true;
}

static void locate_module(struct kernel_part *module)
{
    keep_own_symbols(module);
    if (module->symbols.count)
        module->start = module->symbols.items[0].address / PAGE * PAGE;
}

static bool read_text(struct stream *stream, struct buffer *ret, struct error *error)
{
    struct bytes file;
    if (!stream_peek(stream, MAX_LIST_SIZE, &file, error))
        return false;
    if (file.size >= MAX_LIST_SIZE || stream_was_cut(stream))
        return fail(error, FAULT_CORRUPT, "it is cut short, or over %d MiB", MAX_LIST_SIZE >> 20);
    return text_decode_all(file, ret, error);
}

bool kallsyms_read(const char *path, struct kallsyms *ret, struct error *error)
{
    *ret = (struct kallsyms){0};
    struct stream *stream;
    if (!stream_open(path, &stream, error))
        return false;
    struct buffer text = {0};
    bool ok = read_text(stream, &text, error);
    stream_close(stream);
    if (ok)
        ok = add_lines(ret, buffer_bytes(&text), error);
    free(text.data);
    if (!ok || !locate_kernel(ret, error))
        return false;
    for (size_t i = 1; i < ret->parts.count; i++)
        locate_module(&ret->parts.items[i]);
    return true;
}

void kallsyms_clear(struct kallsyms *list)
{
    for (size_t i = 0; i < list->parts.count; i++)
        free(list->parts.items[i].symbols.items);
    free(list->parts.items);
    arena_clear(&list->names);
    *list = (struct kallsyms){0};
}

const struct kernel_part *kallsyms_module(const struct kallsyms *list, const char *name)
{
    for (size_t i = 1; i < list->parts.count; i++)
        if (!strcmp(list->parts.items[i].name, name) && list->parts.items[i].symbols.count)
            return &list->parts.items[i];
    return NULL;
}

uint64_t kernel_part_address(const struct kernel_part *part, const char *name)
{
    for (size_t i = 0; i < part->symbols.count; i++)
        if (!strcmp(part->symbols.items[i].name, name))
            return part->symbols.items[i].address;
    return 0;
}

uint64_t kernel_part_hash(const struct kernel_part *part)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < part->symbols.count; i++) {
        const struct listed_symbol *symbol = &part->symbols.items[i];
        if (is_code(symbol->type))
            hash = hash64(symbol->name, strlen(symbol->name), hash + symbol->address - part->start);
    }
    return hash;
}

static bool ends_code(const char *name)
{
    return !strcmp(name, "_etext") || !strcmp(name, "_einittext") ||
           !strcmp(name, "__exittext_end");
}

/* A function runs to the next symbol, as the kernel counts. A module's last ends with its page. */
static uint64_t end_of(const struct kernel_part *part, size_t index)
{
    uint64_t address = part->symbols.items[index].address;
    size_t next = vec_count_up_to(&part->symbols, address);
    for (size_t i = next; i-- && part->symbols.items[i].address == address;)
        if (!part->name && ends_code(part->symbols.items[i].name))
            return address;
    if (next < part->symbols.count)
        return part->symbols.items[next].address;
    return part->name ? address | (PAGE - 1) : address;
}

/* The linker's marks, such as _stext, share their address with a function, which is the name. */
static bool is_mark(const char *name)
{
    size_t size = strlen(name);
    return name[0] == '_' && (!strcmp(name, "_text") || !strcmp(name, "_stext") ||
                              !strcmp(name, "_sinittext") || !strncmp(name, "__start_", 8) ||
                              (size > 11 && !strcmp(name + size - 11, "_text_start")) ||
                              (size > 9 && !strcmp(name + size - 9, "_text_end")));
}

bool kernel_part_table(const struct kernel_part *part, struct symbol_table *ret)
{
    uint64_t shift = part->stored - part->start;
    for (size_t i = 0; i < part->symbols.count; i++) {
        const struct listed_symbol *listed = &part->symbols.items[i];
        struct symbol symbol = {.address = listed->address + shift, .name = listed->name};
        symbol.kind = SYMBOL_DATA;
        symbol.binding = islower(listed->type) ? BINDING_LOCAL : BINDING_GLOBAL;
        if (is_code(listed->type)) {
            symbol.kind = is_mark(listed->name) ? SYMBOL_LABEL : SYMBOL_FUNCTION;
            symbol.size = end_of(part, i) - listed->address;
        }
        symbol.limit = symbol.address + symbol.size;
        if (symbol.address >= part->stored && symbol.limit >= symbol.address &&
            !symbols_add(ret, symbol))
            return false;
    }
    return symbols_finish(ret);
}

const char *kernel_module_name(const char *path, char ret[MODULE_NAME_SIZE])
{
    const char *name = path[0] == '[' ? path + 1 : basename(path);
    snprintf(ret, MODULE_NAME_SIZE, "%.*s", (int)strcspn(name, ".]"), name);
    for (char *dash; (dash = strchr(ret, '-'));)
        *dash = '_';
    return ret;
}
