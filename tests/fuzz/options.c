/* A command line, with a zero byte after each word. The program is compiled with other names for
 * main, exit and argp_parse, so that it comes back here before it starts on any job. */
#undef argp_parse
#undef exit
#undef main

#include "fuzz.h"

#include <argp.h>
#include <ctype.h>
#include <setjmp.h>

enum { MAX_WORDS = 80 };

static jmp_buf back;

int fuzz_main(int argc, char **argv);

/* The jump leaves behind what was allocated on the way.
 * NOLINTNEXTLINE(bugprone-reserved-identifier) */
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}

_Noreturn void fuzz_exit(int status)
{
    assert(status == RV_USAGE || status == RV_INPUT);
    longjmp(back, 1);
}

error_t fuzz_parse(const struct argp *argp, int argc, char **argv, unsigned flags, int *index,
                   void *input)
{
    argp_parse(argp, argc, argv, flags | ARGP_NO_EXIT | ARGP_NO_HELP | ARGP_NO_ERRS, index, input);
    longjmp(back, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char *words[MAX_WORDS + 1];
    for (size_t i = 1; i < size; i++)
        if (data[i] == '/' &&
            !isalnum(data[i - 1])) /* --pointings would read outside this folder */
            return 0;
    int n_words = 1;
    words[0] = strdup("revis");
    while (size > 0 && n_words < MAX_WORDS)
        words[n_words++] = fuzz_take_text(&data, &size);
    if (!setjmp(back))
        fuzz_main(n_words, words);
    for (char **word = words; *word; *word++ = NULL)
        free(*word);
    return 0;
}
