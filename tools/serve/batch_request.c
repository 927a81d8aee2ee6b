#include "tools/serve/batch_request.h"

#include <yajl/yajl_parse.h>

#include "schema/base/build_id.h"
#include "schema/base/words.h"

/* yajl keeps an unfinished token, so that is limited too. */
enum { MAX_TOKEN_SIZE = 4096, MAX_QUOTED = 40 };

enum state { AT_START, IN_LIST, IN_OBJECT, IN_ADDRESSES };
enum key { KEY_BUILD_ID, KEY_ADDRESS, KEY_ADDRESSES };

static int refuse(struct batch *batch, const char *cause)
{
    return fail(batch->error, FAULT_INVALID, "after %zu addresses: %s", batch->requests.count,
                cause);
}

static int refuse_word(struct batch *batch, struct bytes word, const char *cause)
{
    return fail(batch->error, FAULT_INVALID, "after %zu addresses: '%.*s' %s",
                batch->requests.count, (int)MIN(word.size, MAX_QUOTED), word.data, cause);
}

static int on_other(void *context)
{
    return refuse(
        context,
        "expected {\"build_id\": ID, \"addresses\": [ADDRESS, ...]}, or a list of such objects");
}

static int on_boolean(void *context, int value)
{
    (void)value;
    return on_other(context);
}

static bool wants_address(const struct batch *batch)
{
    return batch->state == IN_ADDRESSES || (batch->state == IN_OBJECT && batch->key == KEY_ADDRESS);
}

static int add_address(struct batch *batch, uint64_t address)
{
    batch->quiet_size = 0;
    if ((batch->is_too_large = batch->requests.count == BATCH_MAX_ADDRESSES))
        return fail(batch->error, FAULT_INVALID, "a batch may have at most %d addresses",
                    BATCH_MAX_ADDRESSES);
    return vec_push(&batch->requests, (struct symlite_request){NULL, SYMLITE_TEXT, address}) ||
           fail_nomem(batch->error);
}

/* As in SQL, a negative one stands for an address from 2^63 up. */
static int on_number(void *context, const char *digits, size_t size)
{
    struct batch *batch = context;
    struct bytes word = {(const uint8_t *)digits, size}, rest = word;
    bool is_negative = take_prefix(&rest, "-");
    uint64_t number;
    if (!wants_address(batch))
        return on_other(batch);
    if (!parse_integer(rest, &number) || (is_negative && number > UINT64_C(1) << 63))
        return refuse_word(batch, word, "is not an address: write a whole number of 64 bits");
    return add_address(batch, is_negative ? -number : number);
}

static int take_id(struct batch *batch, struct bytes text)
{
    char id[BUILD_ID_HEX_SIZE + 2];
    bool is_new;
    if (text.size >= sizeof(id) || memchr(text.data, 0, text.size))
        return refuse_word(batch, text, "is not a build id");
    if (batch->id)
        return refuse(batch, "an object has two build ids");
    *(char *)mempcpy(id, text.data, text.size) = 0;
    batch->quiet_size = 0;
    return (batch->id = intern_words(&batch->ids, NULL, 0, id, &is_new)) ||
           fail_nomem(batch->error);
}

static int on_string(void *context, const uint8_t *data, size_t size)
{
    struct batch *batch = context;
    struct bytes word = {data, size}, digits = bytes_trim(word);
    uint64_t address;
    if (batch->state == IN_OBJECT && batch->key == KEY_BUILD_ID)
        return take_id(batch, word);
    if (!wants_address(batch))
        return on_other(batch);
    if (!hex_strip_prefix(&digits) || !hex_parse_u64(digits, &address))
        return refuse_word(batch, word, "is not an address: write a number, or hex text with 0x");
    return add_address(batch, address);
}

static int on_object(void *context)
{
    struct batch *batch = context;
    if (batch->state > IN_LIST)
        return on_other(batch);
    batch->state = IN_OBJECT;
    batch->id = 0;
    batch->has_addresses = false;
    return true;
}

static int on_key(void *context, const uint8_t *data, size_t size)
{
    struct batch *batch = context;
    struct bytes key = {data, size};
    if (text_is(key, "build_id"))
        batch->key = KEY_BUILD_ID;
    else if (text_is(key, "address") || text_is(key, "addr"))
        batch->key = KEY_ADDRESS;
    else if (text_is(key, "addresses"))
        batch->key = KEY_ADDRESSES;
    else
        return refuse_word(batch, key, "is no key; there are build_id, address and addresses");
    batch->has_addresses |= batch->key != KEY_BUILD_ID;
    return true;
}

static int on_object_end(void *context)
{
    struct batch *batch = context;
    if (!batch->id || !batch->has_addresses)
        return refuse(batch, "an object needs build_id, and address or addresses");
    batch->state = IN_LIST;
    while (batch->id_numbers.count < batch->requests.count)
        if (!vec_push(&batch->id_numbers, batch->id))
            return fail_nomem(batch->error);
    /* An id without addresses would take room that no limit counts. */
    return batch->ids.ends.count <= BATCH_MAX_ADDRESSES ||
           refuse(batch, "there are too many build ids");
}

static int on_array(void *context)
{
    struct batch *batch = context;
    if (batch->state != AT_START && (batch->state != IN_OBJECT || batch->key != KEY_ADDRESSES))
        return on_other(batch);
    batch->state++;
    return true;
}

static int on_array_end(void *context)
{
    ((struct batch *)context)->state--;
    return true;
}

static bool check_status(struct batch *batch, yajl_status status, struct error *error)
{
    if (status != yajl_status_error)
        return status == yajl_status_ok;
    uint8_t *message = yajl_get_error(batch->parser, false, NULL, 0);
    if (!message)
        return fail_nomem(error);
    error_set(error, FAULT_INVALID, "the body is not JSON: %.*s",
              (int)strcspn((char *)message, "\n"), message);
    yajl_free_error(batch->parser, message);
    return false;
}

static bool parse(struct batch *batch, struct bytes text, struct error *error)
{
    while (text.size) {
        struct bytes piece = text_before(text, MIN(text.size, MAX_TOKEN_SIZE));
        bool is_quiet = batch->quiet_size > MAX_TOKEN_SIZE;
        batch->quiet_size += piece.size;
        if (is_quiet)
            return refuse(batch, "a value or a run of spaces is too long");
        if (!check_status(batch, yajl_parse(batch->parser, piece.data, piece.size), error))
            return false;
        text = text_from(text, piece.size);
    }
    return true;
}

bool batch_feed(struct batch *batch, struct bytes part, bool is_last, struct error *error)
{
    static const yajl_callbacks callbacks = {on_other,      on_boolean, NULL,        NULL,
                                             on_number,     on_string,  on_object,   on_key,
                                             on_object_end, on_array,   on_array_end};
    static const char mark[] = "\xef\xbb\xbf"; /* which Windows puts before a file's text */
    batch->error = error;
    if ((batch->is_too_large = part.size > BATCH_MAX_BYTES - batch->size))
        return fail(error, FAULT_INVALID, "a batch may have at most %d bytes", BATCH_MAX_BYTES);
    for (; part.size && batch->size < strlen(mark) && !batch->parser &&
           (char)*part.data == mark[batch->size];
         batch->size++)
        part = text_from(part, 1);
    if (!part.size && !is_last)
        return true;
    batch->size += part.size;
    if (!batch->parser && !(batch->parser = yajl_alloc(&callbacks, NULL, batch)))
        return fail_nomem(error);
    if (!parse(batch, part, error) ||
        (is_last && !check_status(batch, yajl_complete_parse(batch->parser), error)))
        return false;
    for (size_t i = 0; is_last && i < batch->id_numbers.count; i++)
        batch->requests.items[i].build_id =
            intern_key(&batch->ids, batch->id_numbers.items[i]).data;
    return true;
}

void batch_clear(struct batch *batch)
{
    if (batch->parser)
        yajl_free(batch->parser);
    intern_clear(&batch->ids);
    free(batch->requests.items);
    free(batch->id_numbers.items);
}
