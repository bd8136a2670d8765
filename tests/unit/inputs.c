#include "unit.h"

#include "base/inputs.h"
#include "base/text.h"

#include <sys/stat.h>
#include <unistd.h>

static rv_error err;
static char found[256]; /* "CODE:PATH|" for each file */

static rv_status find(const char *argument)
{
    rv_inputs inputs = {0};
    rv_status st = rv_inputs_add(&inputs, argument, &err);
    *found = '\0';
    for (const rv_input_file *f = inputs.files; f && f < inputs.files + inputs.n_files; f++)
        rv_append(found, sizeof found, "%s%s%s|", f->code, *f->code ? ":" : "", f->path);
    rv_inputs_free(&inputs);
    return st;
}

static void assert_finds(const char *argument, const char *expected)
{
    if (find(argument) != RV_OK)
        fail_msg("%s", err.text);
    assert_string_equal(found, expected);
}

TEST(directories_are_read_in_natural_order)
{
    assert_int_equal(mkdir("d", 0700) | mkdir("d/sub", 0700) | mkfifo("d/pipe", 0600), 0);
    write_text("d/f10", "");
    write_text("d/f9", "");
    write_text("d/.hidden", "");
    assert_finds("d", "d/f9|d/f10|");
    assert_finds("Ef=d/", "Ef:d/f9|Ef:d/f10|");
    assert_refused(find("d/sub"), RV_INPUT, "holds no files");
    assert_refused(find("d/pipe"), RV_INPUT, "not a regular file");
}

TEST(a_real_name_wins_over_a_code)
{
    write_text("b", "");
    assert_finds("a=b", "a:b|");
    write_text("a=b", "");
    assert_finds("a=b", "a=b|");
    assert_refused(find("seventeen_letters=b"), RV_INPUT, "No such file");
}

TEST(lists_as_people_save_them)
{
    static const char *const lists[] = {
        "a\nEf=b c\n",
        "a\r\nEf=b c\r\n",
        "a\rEf=b c",
        "\357\273\277a\nEf=b c\n",
        "# stations\n\n  a\t\n \n  # more\nEf=b c  # second\n\n",
        "\"a\"\n'Ef=b c' # quoted\n",
    };
    write_text("a", "");
    write_text("b c", "");
    for (int i = 0; i < RV_COUNT(lists); i++) {
        write_text("list", lists[i]);
        assert_finds("@list", "a|Ef:b c|");
    }
}

TEST(a_real_name_wins_over_tidying)
{
    write_text("a", "");
    write_text("a #2", "");
    write_text(" a", "");
    write_text("list", "a #2\n a\na #3\n");
    assert_finds("@list", "a #2| a|a|");
}

TEST(bad_lists_name_the_line)
{
    static char long_line[10000];
    write_text("a", "");
    write_text("list", "a\r\n\r\nb\r\n");
    assert_refused(find("@list"), RV_INPUT, "list, line 3: b: No such file");
    write_text("list", "@list\n");
    assert_refused(find("@list"), RV_INPUT, "line 1: @list");
    write_bytes("list",
                "\xff\xfe"
                "a\0\n\0",
                6);
    assert_refused(find("@list"), RV_INPUT, "UTF-8");
    write_bytes("list", memset(long_line, 'a', sizeof long_line), sizeof long_line);
    assert_refused(find("@list"), RV_INPUT, "line 1: not a file name");
    write_text("list", "# nothing\n");
    assert_refused(find("@list"), RV_INPUT, "holds no files");
    assert_refused(find("@absent"), RV_INPUT, "cannot open");
    assert_refused(find("@."), RV_INPUT, "cannot read");
}

TEST(inputs_are_known_under_any_name)
{
    rv_inputs inputs = {0};
    write_text("a", "");
    write_text("b", "");
    assert_int_equal(link("a", "hard") | symlink("a", "soft"), 0);
    assert_int_equal(rv_inputs_add(&inputs, "a", &err), RV_OK);
    assert_true(rv_inputs_hold(&inputs, "hard") && rv_inputs_hold(&inputs, "soft"));
    assert_false(rv_inputs_hold(&inputs, "b") || rv_inputs_hold(&inputs, "absent"));
    rv_inputs_free(&inputs);
}

int test_inputs(void)
{
    const struct CMUnitTest inputs[] = {
        in_scratch(directories_are_read_in_natural_order),
        in_scratch(a_real_name_wins_over_a_code),
        in_scratch(lists_as_people_save_them),
        in_scratch(a_real_name_wins_over_tidying),
        in_scratch(bad_lists_name_the_line),
        in_scratch(inputs_are_known_under_any_name),
    };
    return cmocka_run_group_tests(inputs, NULL, NULL);
}
