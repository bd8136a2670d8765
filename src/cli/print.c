#include "cli/print.h"

#include "base/arith.h"
#include "base/host.h"
#include "base/text.h"
#include "base/time.h"

#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BAR_WIDTH = 24 };
static const double FIRST_LOG_S = 10, MAX_LOG_INTERVAL_S = 300, FIRST_BAR_S = 0.5;

cli_volume cli_verbosity = CLI_NORMAL;

static _Atomic bool stop_requested; /* set by a signal in any thread, and read in another */

static struct {
    double bytes, start_s, next_s;
    bool on_terminal, bar_shown;
} progress;

void cli_progress_end(void)
{
    if (progress.bar_shown)
        fputs("\r\033[K", stderr);
    progress.bar_shown = false;
}

/* Names from files may hold anything, and must not steer the terminal. */
static void show(const char *kind, const char *text)
{
    char line[4 * sizeof(rv_error)], *end = line;
    for (const char *c = text; *c && end < line + sizeof line - 5; c++)
        end += sprintf(end, (unsigned char)*c < ' ' || *c == 0x7f ? "\\x%02x" : "%c", *c);
    *end = '\0';
    cli_progress_end();
    fprintf(stderr, "revis: %s%s\n", kind, line);
}

void cli_show_error(const rv_error *err)
{
    show("error: ", err->text);
}

void cli_show_note(rv_note_level level, const char *text)
{
    if (level == RV_WARNING || cli_verbosity > CLI_QUIET)
        show(level == RV_WARNING ? "warning: " : "note: ", text);
}

void cli_say(const char *format, ...)
{
    char text[sizeof(rv_error)];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (cli_verbosity > CLI_QUIET)
        show("", text);
}

static void request_stop(int signal_number)
{
    (void)signal_number;
    stop_requested = true;
}

static void stop_at_once(int signal_number)
{
    static const char text[] = "revis: error: stopped by a signal, before any work was done.\n";
    ssize_t unused = write(STDERR_FILENO, text, sizeof text - 1);
    (void)signal_number, (void)unused;
    _exit(RV_STOPPED);
}

static void catch_signals(void (*handler)(int))
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
    for (int i = 0; i < RV_COUNT(signals); i++) {
        struct sigaction before, action = {.sa_handler = handler, .sa_flags = SA_RESTART};
        /* What the caller ignores, as nohup does, stays ignored. */
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    }
}

void cli_stop_at_once(void)
{
    catch_signals(stop_at_once);
}

void cli_progress_start(double bytes)
{
    catch_signals(request_stop);
    progress.bytes = bytes;
    progress.start_s = rv_wall_s();
    progress.on_terminal = isatty(STDERR_FILENO);
    progress.next_s = progress.on_terminal ? FIRST_BAR_S : FIRST_LOG_S;
}

bool cli_progress(double fraction_done)
{
    double elapsed_s = rv_wall_s() - progress.start_s;
    if (cli_verbosity == CLI_QUIET || elapsed_s < progress.next_s || fraction_done >= 1)
        return !stop_requested;

    char line[96] = "";
    rv_append(line, sizeof line, "%3.0f%%", floor(100 * fraction_done));
    if (fraction_done > 0 && progress.bytes > 0)
        rv_append(line, sizeof line, ", %s/s",
                  rv_quantity_label(fraction_done * progress.bytes / elapsed_s, RV_BYTES).text);
    if (fraction_done > 0) {
        long left_s = lround(fmin(elapsed_s * (1 / fraction_done - 1), 1e9));
        rv_append(line, sizeof line, ", %ld:%02ld:%02ld left", left_s / 3600, left_s / 60 % 60,
                  left_s % 60);
    }
    if (progress.on_terminal) {
        int filled = (int)(fraction_done * BAR_WIDTH);
        fprintf(stderr, "\r[%.*s%*s] %s\033[K", filled, "########################",
                BAR_WIDTH - filled, "", line);
        progress.bar_shown = true;
    } else {
        cli_say("%s", rv_trim(line));
        progress.next_s = elapsed_s + fmin(elapsed_s, MAX_LOG_INTERVAL_S);
    }
    return !stop_requested;
}

void cli_say_packets(const json_t *counts)
{
    char list[512];
    cli_list_counts(counts, list, sizeof list);
    cli_say("packets so far: %s%s.", *list ? list : "none",
            cli_number(counts, "kernel_drops") > 0 ? "" : "; the kernel dropped none");
}

bool cli_watch_packets(const json_t *counts)
{
    enum { FIRST_S = 1, INTERVAL_S = 5 };
    static double next_s = FIRST_S;
    double elapsed_s = rv_wall_s() - progress.start_s;
    if (elapsed_s >= next_s) {
        cli_say_packets(counts);
        next_s = elapsed_s + INTERVAL_S;
    }
    return !stop_requested;
}

char *cli_json_text(const json_t *value)
{
    return rv_json_page(value, 15);
}

rv_status cli_write_summary(rv_outfile *file, const json_t *summary, rv_error *err)
{
    char *text = cli_json_text(summary);
    rv_status st = text ? RV_OK : rv_out_of_memory(err);
    if (text && !file)
        fputs(text, stdout);
    else if (text && (st = rv_outfile_write(file, text, strlen(text), 0, err)) == RV_OK)
        st = rv_outfile_commit(&file, 1, err);
    free(text);
    return st;
}

void cli_add_costs(json_t *results, const rv_notes *notes, double start_s)
{
    json_object_update_new(results,
                           json_pack("{sO sf sf sI}", "notes", notes->kept, "wall_s",
                                     rv_wall_s() - start_s, "cpu_s", rv_host_cpu_s(),
                                     "peak_memory_bytes", (json_int_t)rv_host_peak_bytes()));
}

double cli_number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *cli_string(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "unknown";
}

rv_label cli_quantity(const json_t *object, const char *key, rv_unit unit)
{
    double value = cli_number(object, key);
    return isnan(value) ? (rv_label){"unknown"} : rv_quantity_label(value, unit);
}

void cli_list_counts(const json_t *counts, char *list, size_t size)
{
    const char *cause;
    json_t *count;
    *list = '\0';
    json_object_foreach((json_t *)counts, cause, count) {
        if (json_number_value(count) > 0)
            rv_append(list, size, "%s%s: %.0f", *list ? ", " : "", cause, json_number_value(count));
    }
}

void cli_list_causes(const json_t *losses, char *list, size_t size)
{
    cli_list_counts(json_object_get(losses, "by_cause_samples"), list, size);
}
