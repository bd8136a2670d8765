#include "unit.h"

#include "base/notes.h"
#include "base/text.h"

TEST(append_marks_a_full_buffer)
{
    char buffer[10] = "";
    rv_append(buffer, sizeof buffer, "%d,", 1234);
    rv_append(buffer, sizeof buffer, "5678");
    assert_string_equal(buffer, "1234,5678");
    for (int i = 0; i < 2; i++) {
        rv_append(buffer, sizeof buffer, "9");
        assert_string_equal(buffer, "1234,5...");
    }
}

TEST(ends_of_strings)
{
    assert_string_equal(rv_trim((char[]){" \ta b\r\n"}), "a b");
    assert_string_equal(rv_trim((char[]){"  "}), "");
    assert_true(rv_ends_with("a.UVH5", ".uvh5"));
    assert_false(rv_ends_with("h5", ".h5"));
    assert_string_equal(rv_base_name("a/b/c.d"), "c.d");
    assert_string_equal(rv_base_name("c.d"), "c.d");
}

TEST(any_bytes_become_printable)
{
    char *text = rv_printable("a\033\xff~");
    assert_string_equal(text, "a\\x1b\\xff~");
    free(text);

    json_t *both = json_pack("[oo]", rv_json_text("caf\xc3\xa9"), rv_json_text("caf\xe9"));
    assert_string_equal(json_string_value(json_array_get(both, 0)), "caf\xc3\xa9");
    assert_string_equal(json_string_value(json_array_get(both, 1)), "caf\\xe9");
    json_decref(both);
}

TEST(notes_are_bounded)
{
    rv_notes notes = {NULL, json_array()};
    for (int i = 0; i < 3 * RV_MAX_NOTES; i++)
        rv_note(&notes, RV_NOTE, "%d", i);
    assert_int_equal(json_array_size(notes.kept), RV_MAX_NOTES + 1);
    assert_string_equal(json_string_value(json_array_get(notes.kept, 7)), "7");
    assert_non_null(strstr(json_string_value(json_array_get(notes.kept, RV_MAX_NOTES)), "further"));
    json_decref(notes.kept);
}

int test_text(void)
{
    const struct CMUnitTest text[] = {
        cmocka_unit_test(append_marks_a_full_buffer),
        cmocka_unit_test(ends_of_strings),
        cmocka_unit_test(any_bytes_become_printable),
        cmocka_unit_test(notes_are_bounded),
    };
    return cmocka_run_group_tests(text, NULL, NULL);
}
