#include "ext/query/search.h"

#include <stdio.h>

#include "ext/engine/lookup.h"
#include "ext/query/name_match.h"
#include "schema/base/intern.h"
#include "schema/names/confined_demangle.h"
#include "schema/names/demangle.h"
#include "schema/names/name_key.h"
#include "schema/names/signature.h"

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

void numbers_sort(numbers *list)
{
    vec_sort(list, compare_numbers);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!kept || list->items[i] != list->items[kept - 1])
            list->items[kept++] = list->items[i];
    list->count = kept;
}

bool numbers_hold(const numbers *sorted, uint32_t number)
{
    return sorted->count &&
           bsearch(&number, sorted->items, sorted->count, sizeof(number), compare_numbers);
}

bool search_postings(struct view view, uint64_t key, numbers *ret, struct error *error)
{
    size_t before = directory_blocks_up_to(view.layer->directory, BLOCK_POSTINGS, key);
    if (!before)
        return true;
    struct block *block = view_block(view, BLOCK_POSTINGS, (uint32_t)before - 1, error);
    if (!block)
        return false;
    const struct posting_block *index = block->decoded;
    before = count_up_to(index->postings, index->count, sizeof(*index->postings), key);
    const struct posting *posting = before ? &index->postings[before - 1] : NULL;
    for (uint32_t i = 0; posting && posting->key == key && i < posting->count; i++)
        if (!vec_push(ret, index->items[posting->first + i]))
            return fail_nomem(error);
    return true;
}

/* The function or file block that comes `nth` by name, or NULL. */
static const struct function_block *block_by_name(struct view view, enum block_kind kind,
                                                  uint32_t nth, struct error *error)
{
    struct block *block =
        view_block(view, kind, directory_by_name(view.layer->directory, kind, nth), error);
    return block ? block->decoded : NULL;
}

/* The last block whose first name is smaller, or else the first. */
static bool find_block(struct view view, enum block_kind kind, struct bytes wanted, uint32_t *ret,
                       struct error *error)
{
    *ret = 0;
    for (uint32_t high = directory_count(view.layer->directory, kind); *ret + 1 < high;) {
        uint32_t middle = *ret + (high - *ret) / 2;
        const struct function_block *block = block_by_name(view, kind, middle, error);
        if (!block)
            return false;
        if (block->count && bytes_compare(function_name(block->functions), wanted) < 0)
            *ret = middle;
        else
            high = middle;
    }
    return true;
}

static size_t count_smaller(const struct function_block *block, struct bytes wanted)
{
    size_t low = 0;
    for (size_t high = block->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (bytes_compare(function_name(&block->functions[middle]), wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Says whether to take a text that goes on like this after what was wanted. */
typedef bool suffix_test(const char *suffix);

static bool is_any_suffix(const char *suffix)
{
    (void)suffix;
    return true;
}

/* The texts that are `wanted`, or with `allows` those that begin with it. That is given the suffix
 * from `suffix_start` on. */
static bool search_sorted(struct view view, enum block_kind kind, struct bytes wanted,
                          suffix_test *allows, size_t suffix_start, numbers *ret,
                          struct error *error)
{
    uint32_t nth;
    if (!find_block(view, kind, wanted, &nth, error))
        return false;
    for (; nth < directory_count(view.layer->directory, kind); nth++) {
        const struct function_block *block = block_by_name(view, kind, nth, error);
        if (!block)
            return false;
        for (size_t i = count_smaller(block, wanted); i < block->count; i++) {
            const struct function *entry = &block->functions[i];
            struct bytes text = function_name(entry);
            if (allows)
                text.size = MIN(text.size, wanted.size);
            if (!bytes_equal(text, wanted))
                return true;
            if (allows && !allows(entry->name + suffix_start))
                continue;
            if (!vec_push(ret, entry->number + (kind == BLOCK_FILES)))
                return fail_nomem(error);
        }
    }
    return true;
}

bool search_stored_name(struct view view, struct bytes name, bool as_prefix, numbers *ret,
                        struct error *error)
{
    return search_sorted(view, BLOCK_FUNCTIONS, name, as_prefix ? is_any_suffix : NULL, 0, ret,
                         error);
}

/* SQL shows a byte that is not UTF-8 as an escape, and in a UTF-16 database SQLite turns U+FFFE
 * and U+FFFF into U+FFFD. */
bool may_be_respelled(const char *shown)
{
    return strstr(shown, "\\x") || strstr(shown, "\xef\xbf\xbd");
}

static bool text_fits(int op, const char *pattern, const char *text)
{
    if (op == SQLITE_INDEX_CONSTRAINT_EQ)
        return !strcmp(pattern, text);
    if (op == SQLITE_INDEX_CONSTRAINT_LIKE)
        return !sqlite3_strlike(pattern, text, 0);
    return !sqlite3_strglob(pattern, text);
}

/* Whether SQL may find that the path, as it shows it, fits. False too if `scratch` has failed. */
static bool path_may_fit(int op, const char *pattern, struct bytes path, struct buffer *scratch)
{
    const char *text = (const char *)path.data;
    if (is_ascii(path))
        return text_fits(op, pattern, text);
    if (strstr(text, "\xef\xbf\xbe") || strstr(text, "\xef\xbf\xbf"))
        return true;
    scratch->size = 0;
    put_valid_utf8(scratch, path.data);
    put_u8(scratch, 0);
    return !scratch->failed && text_fits(op, pattern, (const char *)scratch->data);
}

static bool search_every_file(struct view view, int op, const char *pattern, struct buffer *scratch,
                              numbers *ret, struct error *error)
{
    for (uint32_t nth = 0; nth < directory_count(view.layer->directory, BLOCK_FILES); nth++) {
        const struct function_block *block = block_by_name(view, BLOCK_FILES, nth, error);
        if (!block)
            return false;
        for (size_t i = 0; i < block->count; i++) {
            const struct function *path = &block->functions[i];
            if (path_may_fit(op, pattern, function_name(path), scratch) &&
                !vec_push(ret, path->number + 1))
                return fail_nomem(error);
        }
    }
    return !scratch->failed || fail_nomem(error);
}

bool search_files(struct view view, int op, const char *pattern, numbers *ret, struct error *error)
{
    struct buffer scratch = {0};
    bool ok = op == SQLITE_INDEX_CONSTRAINT_EQ && !may_be_respelled(pattern)
                  ? search_sorted(view, BLOCK_FILES, bytes_of_string(pattern), NULL, 0, ret, error)
                  : search_every_file(view, op, pattern, &scratch, ret, error);
    free(scratch.data);
    numbers_sort(ret);
    return ok;
}

/* The name itself, and the name with a version, a clone's suffix or template arguments. */
static bool search_variants(struct view view, const char *name, numbers *ret, struct error *error)
{
    struct buffer prefix = {0};
    size_t size = strlen(name);
    put_bytes(&prefix, name, size + 1);
    bool ok = (!prefix.failed || fail_nomem(error)) &&
              search_stored_name(view, bytes_of_string(name), false, ret, error);
    for (const char *mark = ".<@"; ok && *mark; mark++) {
        prefix.data[size] = (uint8_t)*mark;
        ok = search_sorted(view, BLOCK_FUNCTIONS, buffer_bytes(&prefix), is_variant_suffix, size,
                           ret, error);
    }
    free(prefix.data);
    return ok;
}

static const struct text *shown_name_of(struct view view, const struct function *entry,
                                        struct error *error)
{
    struct text *name = view_name(view, entry, error);
    if (!name)
        return NULL;
    const struct text *shown = name_shown(view.engine, name);
    if (!shown)
        (void)fail_nomem(error);
    return shown;
}

/* For mangled entries, in the blocks that are posted under an identifier. */
struct name_search {
    struct view view;
    const char *name;
    bool is_exact;    /* the whole demangled text is wanted, not what a user would type for it */
    bool is_thorough; /* may_have_identifier() is not trusted */
    numbers *found;
};

static bool search_block(const struct name_search *search, uint32_t number, struct bytes identifier,
                         struct error *error)
{
    struct block *block = view_block(search->view, BLOCK_FUNCTIONS, number, error);
    if (!block)
        return false;
    const struct function_block *entries = block->decoded;
    for (uint32_t i = 0; i < entries->count; i++) {
        const struct function *entry = &entries->functions[i];
        if (!is_mangled(entry->name))
            continue;
        if (!search->is_thorough && !may_have_identifier(function_name(entry), identifier))
            continue;
        const struct text *demangled = shown_name_of(search->view, entry, error);
        if (!demangled)
            return false;
        bool fits = !strcmp(demangled->data, search->name);
        if (!search->is_exact && name_matches(entry->name, demangled->data, search->name, &fits))
            return fail_nomem(error);
        if (fits && !vec_push(search->found, entry->number))
            return fail_nomem(error);
    }
    return true;
}

static bool search_identifier(const struct name_search *search, struct bytes identifier,
                              struct error *error)
{
    numbers blocks = {0};
    uint64_t key = posting_key(POSTING_NAME, name_key(identifier));
    bool ok = search_postings(search->view, key, &blocks, error);
    for (size_t i = 0; ok && i < blocks.count; i++)
        ok = search_block(search, blocks.items[i], identifier, error);
    free(blocks.items);
    return ok;
}

/* Format 1 did not post the names that only later demanglers read. Those of C++ are among so many
 * that a large layer is scanned only when nothing else was found. */
static bool search_unposted(const struct name_search *search, size_t found_before,
                            struct error *error)
{
    enum { FEW_BLOCKS = 32 };
    const struct directory *directory = search->view.layer->directory;
    uint32_t count = directory_count(directory, BLOCK_FUNCTIONS);
    if (directory_is_packed(directory) || !count)
        return true;
    bool wants_cplus = count <= FEW_BLOCKS || search->found->count == found_before;
    uint32_t first, last;
    if (!find_block(search->view, BLOCK_FUNCTIONS, bytes_of_string("_D0"), &first, error) ||
        !find_block(search->view, BLOCK_FUNCTIONS, bytes_of_string(wants_cplus ? "_[" : "_Dn"),
                    &last, error))
        return false;
    struct bytes name = name_without_signature(search->name);
    char *own = strndup((const char *)name.data, name.size);
    if (!own)
        return fail_nomem(error);
    bool ok = true;
    for (uint32_t nth = first; ok && nth <= last; nth++)
        ok = search_block(search, directory_by_name(directory, BLOCK_FUNCTIONS, nth),
                          name_identifier(own), error);
    free(own);
    return ok;
}

/* Until one finds something. A return type or an expression can hide which is the name's own. */
static bool search_each_identifier(const struct name_search *search, struct error *error)
{
    struct intern tried = {0};
    size_t before = search->found->count;
    bool ok = true, is_new;
    for (const char *at = search->name; ok && *at && search->found->count == before;) {
        struct bytes word = identifier_at(at);
        ok = intern_add(&tried, word, &is_new) || fail_nomem(error);
        if (ok && word.size && is_new)
            ok = search_identifier(search, word, error);
        at += word.size ?: 1;
    }
    intern_clear(&tried);
    return ok;
}

bool search_name(struct view view, const char *name, numbers *ret, struct error *error)
{
    size_t before = ret->count;
    struct name_search search = {view, name, .found = ret};
    if (!*name || strlen(name) > DEMANGLED_MAX_SIZE)
        return true;
    bool ok = search_variants(view, name, ret, error) &&
              search_identifier(&search, name_identifier(name), error);
    if (ok && ret->count == before && strpbrk(name, "( "))
        ok = search_each_identifier(&search, error);
    ok = ok && search_unposted(&search, before, error);
    numbers_sort(ret);
    return ok;
}

bool search_linkage_name(struct view view, const char *name, numbers *ret, struct error *error)
{
    char *versioned;
    if (asprintf(&versioned, "%s@", name) < 0)
        return fail_nomem(error);
    bool ok = search_stored_name(view, bytes_of_string(name), false, ret, error) &&
              search_stored_name(view, bytes_of_string(versioned), true, ret, error);
    free(versioned);
    numbers_sort(ret);
    return ok;
}

/* Entries that demangle alike are under one key, which is that of some identifier in the text. */
static bool search_demangled(struct view view, const char *name, numbers *ret, struct error *error)
{
    size_t before = ret->count;
    struct name_search search = {view, name, .is_exact = true, .found = ret};
    if (!search_identifier(&search, name_identifier(name), error))
        return false;
    search.is_thorough = true;
    if (ret->count == before && !search_each_identifier(&search, error))
        return false;
    search.is_thorough = false;
    return ret->count > before || search_unposted(&search, before, error);
}

bool search_shown_name(struct view view, const char *name, numbers *ret, struct error *error)
{
    if (strlen(name) <= DEMANGLED_MAX_SIZE + strlen("@plt") &&
        !search_demangled(view, name, ret, error))
        return false;
    return search_linkage_name(view, name, ret, error);
}

bool shown_name_is_indexed(const char *name)
{
    return !may_be_respelled(name) && name_identifier(name).size;
}
