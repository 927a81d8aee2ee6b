#include "ingest/combine/fuse.h"

#include "ingest/combine/paired_rows.h"

/* A layer, and the model's ids for its entries and files; 0 for those that have none yet. */
struct side {
    struct layer_reader *layer;
    uint32_t *functions, *files;
};

struct fusion {
    struct model *model;
    struct side sides[2];
    /* The calls of the row before, which the next one mostly shares. */
    uint32_t call_count;
    struct {
        uint32_t site, number;
    } calls[INLINE_MAX_DEPTH];
};

static bool side_init(struct side *side, struct layer_reader *layer)
{
    side->layer = layer;
    side->functions =
        array_create(directory_numbers(layer->directory, BLOCK_FUNCTIONS), sizeof(uint32_t));
    side->files =
        array_create(directory_numbers(layer->directory, BLOCK_FILES) + 1, sizeof(uint32_t));
    return side->functions && side->files;
}

static bool file_id(struct model *model, const struct side *side, uint32_t file, uint32_t *ret,
                    struct error *error)
{
    struct bytes path;
    if (!layer_reader_file(side->layer, file, &path, error))
        return false;
    if (file && !side->files[file])
        side->files[file] = names_add(&model->files, path, 0, 0);
    *ret = side->files[file];
    return !file || *ret || fail_nomem(error);
}

static bool function_id(struct model *model, const struct side *side, const struct row_frame *frame,
                        uint32_t *ret, struct error *error)
{
    *ret = side->functions[frame->number];
    if (*ret)
        return true;
    uint32_t file;
    if (!file_id(model, side, frame->function->decl_file, &file, error))
        return false;
    *ret = names_add(&model->functions, function_name(frame->function), file,
                     frame->function->decl_line);
    side->functions[frame->number] = *ret;
    return *ret || fail_nomem(error);
}

/* A frame's site, in the model's ids. */
static bool convert_frame(struct model *model, const struct side *side, const struct layer_row *row,
                          uint32_t depth, struct owned_site *ret, struct error *error)
{
    const struct row_frame *frame = &row->frames[depth];
    ret->site = *frame->site;
    ret->site.callee = NO_CALLEE;
    if (!function_id(model, side, frame, &ret->function, error))
        return false;
    if (!file_id(model, side, frame->site->file, &ret->site.file, error))
        return false;
    return depth + 1 == row->depth || function_id(model, side, frame + 1, &ret->site.callee, error);
}

static bool add_call(struct fusion *fusion, uint32_t depth, const struct owned_site *call)
{
    struct fragment *fragment = fusion->model->fragments;
    uint32_t site;
    if (!fragment_add_site(fragment, call->function, call->site, &site))
        return false;
    if (depth < fusion->call_count && fusion->calls[depth].site == site)
        return true;
    fusion->call_count = depth + 1;
    fusion->calls[depth].site = site;
    uint32_t parent = depth ? fusion->calls[depth - 1].number : 0;
    return fragment_add_call(fragment, parent, site, &fusion->calls[depth].number);
}

/* The last piece goes on if this is more of its function. */
static bool extend_pieces(struct fragment *fragment, struct piece piece)
{
    size_t count = fragment->pieces.count;
    struct piece *last = count ? &fragment->pieces.items[count - 1] : NULL;
    if (!last || last->end != piece.start || last->function != piece.function ||
        last->entry != piece.entry)
        return fragment_add_piece(fragment, piece);
    last->end = piece.end;
    return true;
}

static bool add_richer_row(void *context, uint64_t start, uint64_t end, const struct layer_row *a,
                           const struct layer_row *b, struct error *error)
{
    struct fusion *fusion = context;
    struct model *model = fusion->model;
    const struct layer_row *row = row_compare(a, b) >= 0 ? a : b;
    const struct side *side = &fusion->sides[row == b];
    struct piece piece = {start, end, row->function_address, .rank = PIECE_DWARF};
    if (!function_id(model, side, row->frames, &piece.function, error))
        return false;
    if (!extend_pieces(model->fragments, piece))
        return fail_nomem(error);

    uint32_t leaf = row->depth - 1;
    struct owned_site site;
    for (uint32_t depth = 0; depth < leaf; depth++) {
        if (!convert_frame(model, side, row, depth, &site, error))
            return false;
        if (!add_call(fusion, depth, &site))
            return fail_nomem(error);
    }
    if (!convert_frame(model, side, row, leaf, &site, error))
        return false;
    uint32_t call = leaf ? fusion->calls[leaf - 1].number : 0;
    return fragment_add_row(model->fragments, start, call, site.function, site.site) ||
           fail_nomem(error);
}

typedef bool symbol_visitor(struct model *model, const struct side *side,
                            const struct stored_symbol *symbol, const struct function *entry,
                            struct error *error);

static bool each_symbol(struct model *model, const struct side *side, symbol_visitor *visitor,
                        struct error *error)
{
    for (uint32_t i = 0; i < directory_count(side->layer->directory, BLOCK_SYMBOLS); i++) {
        const struct symbol_block *block = layer_reader_block(side->layer, BLOCK_SYMBOLS, i, error);
        if (!block)
            return false;
        for (size_t k = 0; k < block->count; k++) {
            const struct stored_symbol *symbol = &block->symbols[k];
            const struct function *entry = layer_reader_function(side->layer, symbol->name, error);
            if (!entry || !visitor(model, side, symbol, entry, error))
                return false;
        }
    }
    return true;
}

/* Its limit gives it no code: the rows have that already. */
static bool add_symbol(struct model *model, const struct side *side,
                       const struct stored_symbol *symbol, const struct function *entry,
                       struct error *error)
{
    (void)side;
    struct symbol added = {symbol->address, symbol->size,         .limit = symbol->address,
                           entry->name,     .kind = symbol->kind, .binding = symbol->binding};
    return symbols_add(&model->symbols, added) || fail_nomem(error);
}

static bool declare_symbol(struct model *model, const struct side *side,
                           const struct stored_symbol *symbol, const struct function *entry,
                           struct error *error)
{
    enum { MAX_ALIASES = 4096 };
    if (!entry->decl_line)
        return true;
    struct declaration declaration = {.line = entry->decl_line};
    if (!file_id(model, side, entry->decl_file, &declaration.file, error))
        return false;
    size_t count;
    const struct symbol *aliases = symbols_at(&model->symbols, symbol->address, &count);
    for (size_t i = 0; i < MIN(count, MAX_ALIASES); i++) {
        if (strcmp(aliases[i].name, entry->name) != 0)
            continue;
        declaration.symbol = (uint32_t)(&aliases[i] - model->symbols.list.items);
        if (!vec_push(&model->fragments->declarations, declaration))
            return fail_nomem(error);
    }
    return true;
}

static bool fuse_symbols(struct fusion *fusion, struct error *error)
{
    for (int i = 0; i < 2; i++)
        if (!each_symbol(fusion->model, &fusion->sides[i], add_symbol, error))
            return false;
    if (!symbols_finish(&fusion->model->symbols))
        return fail_nomem(error);
    for (int i = 0; i < 2; i++)
        if (!each_symbol(fusion->model, &fusion->sides[i], declare_symbol, error))
            return false;
    return true;
}

/* The one with the higher of these bits. */
static struct layer_reader *better_at(struct layer_reader *a, struct layer_reader *b,
                                      int64_t contents)
{
    return (b->record.contents & contents) > (a->record.contents & contents) ? b : a;
}

static bool copy_unwind_rules(struct fusion *fusion, struct error *error)
{
    struct layer_reader *layer =
        better_at(fusion->sides[0].layer, fusion->sides[1].layer, CONTENTS_UNWIND);
    const struct directory *directory = layer->directory;
    keyed_blocks *blocks = &fusion->model->unwind;
    for (uint32_t i = 0; i < directory_count(directory, BLOCK_UNWIND); i++) {
        uint64_t key = directory->blocks[directory->first[BLOCK_UNWIND] + i].key;
        if (!vec_push(blocks, (struct keyed_block){.key = key}))
            return fail_nomem(error);
        if (!layer_reader_copy(layer, BLOCK_UNWIND, i, &blocks->items[i].bytes, error))
            return false;
    }
    return true;
}

static struct fingerprint fuse_fingerprints(const struct fingerprint *a,
                                            const struct fingerprint *b)
{
    return (struct fingerprint){.elf_type = a->elf_type ?: b->elf_type,
                                .id_is_hashed = a->id_is_hashed | b->id_is_hashed,
                                .code = a->code ?: b->code,
                                .functions = a->functions ?: b->functions,
                                .symtab = a->symtab ?: b->symtab,
                                .dynsym = a->dynsym ?: b->dynsym,
                                .files = a->files ?: b->files,
                                .dwarf_size = MAX(a->dwarf_size, b->dwarf_size)};
}

static bool lists_its_missing_parts(const struct layer_reader *layer)
{
    return (int64_t)layer->directory->missing_part_count == layer->record.missing;
}

/* What both lacked. Where one does not say which parts those were, only a bound is known. */
static int64_t fuse_missing_parts(struct model *model, const struct layer_reader *a,
                                  const struct layer_reader *b)
{
    if (!lists_its_missing_parts(a) || !lists_its_missing_parts(b))
        return MIN(a->record.missing, b->record.missing);
    const struct directory *of_a = a->directory, *of_b = b->directory;
    for (size_t i = 0, k = 0; i < of_a->missing_part_count && k < of_b->missing_part_count;) {
        int order = COMPARE(of_a->missing_parts[i], of_b->missing_parts[k]);
        if (!order)
            model_note_missing(model, of_a->missing_parts[i]);
        i += order <= 0;
        k += order >= 0;
    }
    return model->job->missing;
}

static struct directory fuse_outlines(struct layer_reader *a, struct layer_reader *b)
{
    const struct directory *loaded = better_at(a, b, CONTENTS_IMAGE | CONTENTS_SEGMENTS)->directory;
    const struct directory *described = better_at(a, b, CONTENTS_SECTIONS)->directory;
    return (struct directory){
        .segments = loaded->segments,
        .segment_count = loaded->segment_count,
        .sections = described->sections,
        .section_count = described->section_count,
        .header = described->header,
        .soname = a->directory->soname ?: b->directory->soname,
        .fingerprint = fuse_fingerprints(&a->directory->fingerprint, &b->directory->fingerprint)};
}

static bool fuse(struct fusion *fusion, struct layer_reader *a, struct layer_reader *b,
                 struct layer_record *ret_record, struct encoded_layer *ret, struct error *error)
{
    if (!fusion->model || !side_init(&fusion->sides[0], a) || !side_init(&fusion->sides[1], b))
        return fail_nomem(error);
    if (!rows_visit_pairs(a, b, add_richer_row, fusion, error))
        return false;
    if (!fuse_symbols(fusion, error))
        return false;
    int64_t unwind = better_at(a, b, CONTENTS_UNWIND)->record.contents & CONTENTS_UNWIND;
    int64_t others = (a->record.contents | b->record.contents) & ~(int64_t)CONTENTS_UNWIND;
    struct layer_record record = {.contents = unwind | others,
                                  .symbols = MAX(a->record.symbols, b->record.symbols),
                                  .missing = fuse_missing_parts(fusion->model, a, b),
                                  .ingester = MIN(a->record.ingester, b->record.ingester)};
    struct directory outline = fuse_outlines(a, b);
    if (!copy_unwind_rules(fusion, error))
        return false;
    if (!model_encode(fusion->model, &outline, ret, error))
        return false;
    record.blocks = (int64_t)ret->block_count;
    *ret_record = record;
    return true;
}

bool layers_fuse(struct layer_reader *a, struct layer_reader *b, struct layer_record *ret_record,
                 struct encoded_layer *ret, struct error *error)
{
    /* One thread, since the archive's connection is the caller's. */
    struct job job = {&(struct ingest_options){0}, archive_name(a->archive), .threads = 1,
                      .archive = a->archive};
    struct fusion fusion = {.model = model_create(&job)};
    bool ok = fuse(&fusion, a, b, ret_record, ret, error);
    for (int i = 0; i < 2; i++) {
        free(fusion.sides[i].functions);
        free(fusion.sides[i].files);
    }
    model_destroy(fusion.model);
    return ok;
}
