/* symlite_find_recipe() */
#include "ext/unwind/rule_lookup.h"

#include "ext/api/handle.h"
#include "ext/include/symlite_unwind.h"
#include "ext/query/build_names.h"

_Static_assert((int)SYMLITE_IS_EXPRESSION == (int)PLACE_IS_EXPRESSION, "one order of kinds");

static struct symlite_place copy_place(const struct place *place, uint8_t **text)
{
    struct symlite_place copy = {place->number, (enum symlite_place_kind)place->kind, place->offset,
                                 NULL, place->expression_size};
    if (place->expression_size)
        copy.expression = memcpy(*text, place->expression, place->expression_size);
    *text += place->expression_size;
    return copy;
}

static struct symlite_recipe *copy_rule(const struct found_rule *found, const struct build_id *id)
{
    const struct unwind_rule *rule = found->rule ?: &(struct unwind_rule){0};
    size_t size = sizeof(struct symlite_recipe) + rule->cfa.expression_size;
    for (size_t i = 0; i < rule->register_count; i++)
        size += sizeof(struct symlite_place) + rule->registers[i].expression_size;
    struct symlite_recipe *copy = malloc(size);
    if (!copy)
        return NULL;
    struct symlite_place *places = (struct symlite_place *)(copy + 1);
    uint8_t *text = (uint8_t *)(places + rule->register_count);
    *copy = (struct symlite_recipe){
        found->addresses.first,
        found->addresses.last + 1,
        found->function_start,
        found->function_end,
        (found->rule ? SYMLITE_HAS_RULE : 0) | (rule_is_outermost(rule) ? SYMLITE_OUTERMOST : 0) |
            (rule->flags & (RULE_SIGNAL_FRAME | RULE_CALLER_INTERRUPTED) ? SYMLITE_SIGNAL_FRAME
                                                                         : 0) |
            (rule->flags & RULE_SIGNED_RETURN ? SYMLITE_SIGNED_RETURN : 0),
        (enum symlite_arch)found->machine,
        copy_place(&rule->cfa, &text),
        rule->return_register,
        places,
        rule->register_count,
        .build_id.size = id->size};
    for (size_t i = 0; i < rule->register_count; i++)
        places[i] = copy_place(&rule->registers[i], &text);
    memcpy(copy->build_id.data, id->data, id->size);
    return copy;
}

enum symlite_status symlite_find_recipe(struct symlite *handle,
                                        const struct symlite_request *request,
                                        struct symlite_recipe **ret)
{
    struct error error;
    struct build_key key;
    struct build_id stored;
    struct found_rule found = {0};
    struct symlite_recipe *copy = NULL;
    engine_begin(handle->engine);
    bool ok = request_key(request, &key, &error) &&
              rule_find(handle->engine, &key, request->address, &found, &error) &&
              (found.build_known || fail_unknown_build(&key.id, &error)) &&
              stored_id_find(handle->engine, &key.id, &stored, &error) &&
              ((copy = copy_rule(&found, &stored)) || fail_nomem(&error));
    found_rule_clear(&found);
    if (!ok)
        return api_fail(&error);
    *ret = copy;
    return SYMLITE_OK;
}

void symlite_recipe_free(struct symlite_recipe *recipe)
{
    free(recipe);
}
