#include "unit.h"

#include "base/infile.h"
#include "base/outfile.h"

#include <sys/stat.h>
#include <unistd.h>

static rv_error err;

static bool exists(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

static void assert_holds(const char *path, const char *text)
{
    char bytes[32] = "";
    assert_int_equal(rv_infile_read_at(path, bytes, strlen(text), 0, &err), RV_OK);
    assert_string_equal(bytes, text);
    assert_refused(rv_infile_read_at(path, bytes, strlen(text) + 1, 0, &err), RV_IO, "ends before");
}

static rv_outfile *opened(const char *path, bool overwrite)
{
    rv_outfile *f;
    assert_int_equal(rv_outfile_open(&f, path, overwrite, &err), RV_OK);
    assert_int_equal(rv_outfile_write(f, "w", 1, 2, &err), RV_OK);
    assert_int_equal(rv_outfile_write(f, "ne", 2, 0, &err), RV_OK);
    return f;
}

TEST(names_come_with_the_commit)
{
    rv_outfile *files[] = {opened("a", false), opened("b", false)};
    assert_false(exists("a"));
    assert_int_equal(rv_outfile_commit(files, 2, &err), RV_OK);
    rv_outfile_free(files[0]);
    rv_outfile_free(files[1]);
    assert_holds("a", "new");
    assert_holds("b", "new");
    assert_false(exists("a.partial"));
}

TEST(old_output_stays_until_the_commit)
{
    write_text("a", "older");
    assert_refused(rv_outfile_put("a", false, "x", 1, &err), RV_USAGE, "--overwrite");
    rv_outfile_free(opened("a", true));
    assert_holds("a", "older");
    assert_false(exists("a.partial"));
    assert_int_equal(rv_outfile_put("a", true, "x", 1, &err), RV_OK);
    assert_holds("a", "x");
}

TEST(a_file_that_appears_meanwhile_is_kept)
{
    rv_outfile *f = opened("a", false);
    write_text("a", "theirs");
    assert_refused(rv_outfile_commit(&f, 1, &err), RV_USAGE, "already exists");
    rv_outfile_free(f);
    assert_holds("a", "theirs");
}

TEST(only_an_abandoned_partial_is_replaced)
{
    write_text("a.partial", "left by a dead run");
    rv_outfile *f = opened("a", false);
    assert_refused(rv_outfile_put("a", true, "x", 1, &err), RV_IO, "another run");
    assert_int_equal(rv_outfile_commit(&f, 1, &err), RV_OK);
    rv_outfile_free(f);
    assert_holds("a", "new");
}

TEST(a_swapped_partial_is_neither_committed_nor_removed)
{
    rv_outfile *f = opened("a", false);
    assert_int_equal(unlink("a.partial"), 0);
    write_text("a.partial", "theirs");
    assert_refused(rv_outfile_commit(&f, 1, &err), RV_IO, "replaced");
    rv_outfile_free(f);
    assert_false(exists("a"));
    assert_holds("a.partial", "theirs");
}

TEST(unusable_names)
{
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_int_equal(symlink("nowhere", "link"), 0);
    assert_refused(rv_outfile_check("pipe", true, &err), RV_USAGE, "not a regular file");
    assert_refused(rv_outfile_check("link", false, &err), RV_USAGE, "already exists");
    assert_refused(rv_outfile_put("absent/a", false, "x", 1, &err), RV_IO, "cannot create");
    assert_refused(rv_outfile_check_space("a", 1e30, &err), RV_IO, "not enough space");
    assert_refused(rv_make_directory("pipe/a", &err), RV_IO, "pipe: cannot make");
}

TEST(directories_come_with_their_parents)
{
    for (int i = 0; i < 2; i++)
        assert_int_equal(rv_make_directory("a//b/c/", &err), RV_OK);
    assert_true(rv_lies_in("a/b/c/file", "a/b/../b/c"));
    assert_false(rv_lies_in("a/b/c/file", "a/b"));
}

int test_outfile(void)
{
    const struct CMUnitTest outfile[] = {
        in_scratch(names_come_with_the_commit),
        in_scratch(old_output_stays_until_the_commit),
        in_scratch(a_file_that_appears_meanwhile_is_kept),
        in_scratch(only_an_abandoned_partial_is_replaced),
        in_scratch(a_swapped_partial_is_neither_committed_nor_removed),
        in_scratch(unusable_names),
        in_scratch(directories_come_with_their_parents),
    };
    return cmocka_run_group_tests(outfile, NULL, NULL);
}
