#include "ingest/dwarf/naming.h"

#include <stdio.h>

#include "schema/names/demangle.h"

/* The linker can fold thousands of functions into one. */
enum { MAX_ALIASES = 4096 };

/* "parse", "parse.cold", "parse@@V1" */
static bool is_variant(const char *symbol, const char *name)
{
    size_t size = strnlen(name, TEXT_MAX_SIZE);
    return !strncmp(symbol, name, size) &&
           (!symbol[size] || symbol[size] == '.' || symbol[size] == '@');
}

static bool is_operator(const char *name)
{
    static const char word[] = "operator";
    size_t size = sizeof(word) - 1;
    return !strncmp(name, word, size) && name[size] && strchr(" !\"%&(*+,-/<=>[^|~", name[size]);
}

/* Mangling writes an identifier behind its length. Operators have codes instead, and gcc names
 * what a lambda's class has "<lambda>" or "_FUN". */
static bool may_mangle_to(const char *symbol, const char *name)
{
    if (!is_mangled(symbol))
        return false;
    name += name[0] == '~';
    char coded[256];
    size_t size = 0;
    while (size < sizeof(coded) && !strchr("<[", name[size]))
        size++;
    if (!size || name[0] == '{' || is_operator(name) || size > sizeof(coded) - 8)
        return true;
    snprintf(coded, sizeof(coded), "%zu%.*s", size, (int)size, name);
    return strstr(symbol, coded);
}

bool symbol_names(const struct symbol *symbol, const struct description *function)
{
    if (symbol->kind == SYMBOL_DATA)
        return false;
    if (function->linkage_name)
        return is_variant(symbol->name, function->linkage_name);
    return function->name && (is_variant(symbol->name, function->name) ||
                              may_mangle_to(symbol->name, function->name));
}

const char *function_name_at(const struct symbol_table *symbols, uint64_t entry, size_t copies,
                             const struct description *function)
{
    if (function->linkage_name)
        return function->linkage_name;
    if (!function->name) {
        const struct span *covering = spans_find(&symbols->map, entry);
        return covering ? symbols->list.items[covering->owner].name : NULL;
    }
    size_t count, functions = 0;
    const struct symbol *here = symbols_at(symbols, entry, &count);
    const char *mangled = NULL;
    for (size_t i = 0; i < MIN(count, MAX_ALIASES); i++) {
        if (is_variant(here[i].name, function->name))
            return function->name;
        if (symbol_names(&here[i], function)) {
            mangled = mangled ?: here[i].name;
            if (!is_same_function(mangled, here[i].name))
                return function->name;
        }
        functions += here[i].kind == SYMBOL_FUNCTION;
    }
    /* gold drops the local symbols of what it folds, so the one that is left may be another's. */
    if (functions < copies && copies > 1)
        return function->name;
    /* Among folded functions, one that does not fit is somebody else's. */
    if (!mangled && functions == 1 && here[0].kind == SYMBOL_FUNCTION && is_mangled(here[0].name))
        mangled = here[0].name;
    return mangled ?: function->name;
}
