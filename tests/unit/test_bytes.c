/* The byte reader, and text in and out: build ids, paths, terminals and JSON. */
#include "tests/unit/unit.h"

#include <unistd.h>

#include "schema/base/build_id.h"
#include "schema/base/path.h"
#include "schema/base/vec.h"
#include "tools/output/json.h"
#include "tools/output/text.h"

TEST(varints_are_leb128)
{
    for (int round = 0; round < 5000; round++) {
        uint64_t value = random_number(64);
        uint8_t plain[10];
        size_t size = 0;
        for (uint64_t rest = value; rest || !size; rest /= 128)
            plain[size++] = rest % 128 + (rest >= 128 ? 128 : 0);
        struct buffer out = {0};
        put_varint(&out, value);
        assert_true(bytes_equal(buffer_bytes(&out), (struct bytes){plain, size}));
        struct reader whole = reader_at(buffer_bytes(&out), 0, false);
        assert_int_equal(read_varint(&whole), value);
        assert_false(whole.failed || reader_left(&whole));
        struct reader cut = reader_at((struct bytes){plain, size - 1}, 0, false);
        read_varint(&cut);
        assert_true(cut.failed);
        assert_int_equal(unzigzag(zigzag((uint32_t)value)), (uint32_t)value);
        free(out.data);
    }
}

TEST(the_reader_knows_signs_orders_and_its_end)
{
    struct reader reader = reader_at(bytes_of_string("\x7e\xff\x7e\x01\x02\x01\x02xy"), 0, false);
    assert_int_equal(read_signed_varint(&reader), -2);
    assert_int_equal(read_signed_varint(&reader), -129);
    assert_int_equal(read_uint(&reader, 2), 0x201);
    reader.big_endian = true;
    assert_int_equal(read_uint(&reader, 2), 0x102);
    assert_false(reader.failed);
    assert_string_equal(read_string(&reader), "");
    assert_true(reader.failed);
    assert_int_equal(read_u8(&reader), 0);
    assert_true(reader_at(bytes_of_string("a"), 2, false).failed);
}

TEST(build_ids_parse_in_every_spelling)
{
    struct build_id id;
    for (int round = 0; round < 500; round++) {
        uint8_t raw[BUILD_ID_MAX_SIZE];
        size_t size = 1 + random_below(sizeof(raw));
        struct buffer text = {0};
        put_text(&text, round % 2 ? "0x" : "");
        for (size_t i = 0; i < size; i++) {
            raw[i] = (uint8_t)random_bits();
            put_format(&text, random_below(2) ? "%s%02x" : "%s%02X", i % 5 == 4 ? "-" : "", raw[i]);
        }
        assert_true(build_id_parse(buffer_bytes(&text), &id));
        assert_true(bytes_equal(build_id_bytes(&id), (struct bytes){raw, size}));
        free(text.data);
    }
    assert_false(build_id_parse(bytes_of_string("12g4"), &id));
    assert_true(build_id_parse(bytes_of_string("ab/cd"), &id) && build_id_is_go(&id));
    assert_true(build_id_parse(bytes_of_string("00ab0000"), &id));
    assert_int_equal(build_id_unpadded_size(&id), 2);
}

TEST(paths_become_absolute)
{
    static const char *const cases[][2] = {
        {"a", "/usr/a"}, {"./a//b/", "/usr/a/b"},  {"../../..", "/"},      {"/a/./b/../c", "/a/c"},
        {"", "/usr"},    {"/.../..a", "/.../..a"}, {"//../a/..//b", "/b"},
    };
    assert_int_equal(chdir("/usr"), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *path = path_absolute(cases[i][0]);
        assert_string_equal(path, cases[i][1]);
        free(path);
    }
}

TEST(text_stays_text)
{
    static const char *const cases[][3] = {
        {"é😀", "é😀", "\"é😀\""},
        {"\"\\", "\"\\", "\"\\\"\\\\\""},
        {"\033[m", "\\x1b[m", "\"\\u001B[m\""},
        {"\xc2\x9b", "\\xc2\\x9b", "\"\\u009b\""},
        {"\xc0\xaf", "\\xc0\\xaf", "\"\\ufffd\\ufffd\""},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80", "\"\\ufffd\\ufffd\\ufffd\""},
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80", "\"\\ufffd\\ufffd\\ufffd\\ufffd\""},
        {"a rather long name\x7f", "a rather long name\\x7f", "\"a rather long name\\u007f\""},
        {"\xe2\x80\xa8\n", "\\xe2\\x80\\xa8\\x0a", "\"\\u2028\\n\""},
        {"x\xe2", "x\\xe2", "\"x\\ufffd\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer terminal = {0}, json = {0};
        put_terminal_text(&terminal, cases[i][0]);
        struct json writer;
        json_begin(&writer, &json, JSON_COMPACT);
        json_string(&writer, NULL, cases[i][0]);
        assert_true(bytes_equal(buffer_bytes(&terminal), bytes_of_string(cases[i][1])));
        assert_true(bytes_equal(buffer_bytes(&json), bytes_of_string(cases[i][2])));
        json_end(&writer);
        free(terminal.data);
        free(json.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varints_are_leb128),
        cmocka_unit_test(the_reader_knows_signs_orders_and_its_end),
        cmocka_unit_test(build_ids_parse_in_every_spelling),
        cmocka_unit_test(paths_become_absolute),
        cmocka_unit_test(text_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
