#include "inspect/inspect.h"
#include "base/arith.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/print.h"
#include "formats/verify.h"
#include "inspect/output.h"

#include <math.h>
#include <stdlib.h>

enum { INDENT = 12, LINE_WIDTH = 100, MAX_ROWS = 16 };

typedef struct {
    rv_source_options options;
    cli_source source;
    bool json, verifies;
} arguments;

static error_t parse(int key, char *text, struct argp_state *state)
{
    (void)text;
    arguments *args = state->input;
    if (key == CLI_FIRST_KEY)
        args->json = true;
    else if (key == CLI_FIRST_KEY + 1)
        args->verifies = true;
    else if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &args->source;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

/* Starts row `i` of a table under `title`. False, after saying so, once enough have been shown. */
static bool start_row(const char *title, size_t i, size_t count)
{
    bool shown = i < MAX_ROWS || count <= 2 * (size_t)MAX_ROWS || cli_verbosity == CLI_VERBOSE;
    if (shown || i == MAX_ROWS)
        printf("%-*s", INDENT, i ? "" : title);
    if (!shown && i == MAX_ROWS)
        printf("and %zu more; -v shows them\n", count - i);
    return shown;
}

static void print_antennas(const json_t *facts)
{
    const json_t *flagged = json_object_get(facts, "flagged_antennas");
    printf("antennas    %.0f (%.0f inputs), as name=number%s", cli_number(facts, "n_antennas"),
           cli_number(facts, "n_inputs"), json_array_size(flagged) ? "; * is flagged" : "");
    size_t i, n_flagged = 0;
    int column = LINE_WIDTH;
    json_t *name;
    json_array_foreach(json_object_get(facts, "antennas"), i, name) {
        bool is_flagged = json_equal(name, json_array_get(flagged, n_flagged));
        char word[80];
        n_flagged += is_flagged;
        int length = snprintf(
            word, sizeof word, " %s=%.0f%s", json_string_value(name),
            json_number_value(json_array_get(json_object_get(facts, "antenna_numbers"), i)),
            is_flagged ? "*" : "");
        if (column + length > LINE_WIDTH)
            column = printf("\n%*s", INDENT - 1, "") - 1;
        column += printf("%s", word);
    }
    putchar('\n');
}

static void print_bands(const json_t *bands)
{
    size_t i;
    json_t *band;
    json_array_foreach(bands, i, band) {
        if (start_row("bands", i, json_array_size(bands)))
            printf("%.0f: centre %s, width %s, channels %.0f\n", cli_number(band, "id"),
                   cli_quantity(band, "centre_hz", RV_HERTZ).text,
                   cli_quantity(band, "width_hz", RV_HERTZ).text, cli_number(band, "n_channels"));
    }
}

static void print_gaps(const json_t *facts)
{
    const json_t *gaps = json_object_get(facts, "gaps");
    size_t i;
    json_t *gap;
    if (json_array_size(gaps) == 0)
        puts("gaps        none");
    json_array_foreach(gaps, i, gap) {
        if (!start_row("gaps", i, json_array_size(gaps)))
            continue;
        printf("%s from %s: %s", cli_quantity(gap, "duration_s", RV_SECONDS).text,
               cli_string(gap, "start_utc"), cli_string(gap, "cause"));
        if (!isnan(cli_number(gap, "band")))
            printf(" in band %.0f", cli_number(gap, "band"));
        if (json_is_string(json_object_get(gap, "antenna")))
            printf(" of %s", cli_string(gap, "antenna"));
        putchar('\n');
    }
    if (json_is_true(json_object_get(facts, "more_gaps")))
        printf("%*sand others, too many to list\n", INDENT, "");
}

static void print_threads(const json_t *vdif)
{
    json_t *rows = json_array(), *file, *row;
    size_t i;
    json_array_foreach(json_object_get(vdif, "files"), i, file)
        json_array_extend(rows, json_object_get(file, "threads"));
    json_array_foreach(rows, i, row) {
        if (!start_row("threads", i, json_array_size(rows)))
            continue;
        if (cli_number(row, "n_frames") > 0)
            printf("%s: %s from %s; frames: %.0f, missing %.0f, duplicate %.0f, wild %.0f\n",
                   cli_string(row, "antenna"), cli_quantity(row, "duration_s", RV_SECONDS).text,
                   cli_string(row, "start_utc"), cli_number(row, "n_frames"),
                   cli_number(row, "missing_frames"), cli_number(row, "duplicate_frames"),
                   cli_number(row, "wild_frames"));
        else
            printf("%.0f: only frames with a wild time\n", cli_number(row, "id"));
    }
    json_decref(rows);
}

static void print_streams(const json_t *spead)
{
    const json_t *streams = json_object_get(spead, "streams");
    size_t i, k;
    json_t *stream, *fengine;
    printf("heaps       %.0f channels of %.0f x %.0f spectra, %.0f ADC samples apart, from %.0f\n",
           cli_number(spead, "heap_channels"), cli_number(spead, "total_channels"),
           cli_number(spead, "spectra_per_heap"), cli_number(spead, "timestamp_step"),
           cli_number(spead, "first_timestamp"));
    char counts[512];
    cli_list_counts(json_object_get(spead, "packets"), counts, sizeof counts);
    printf("packets     %s\n", counts);
    json_array_foreach(streams, i, stream) {
        const json_t *fengines = json_object_get(stream, "fengines");
        if (!start_row("streams", i, json_array_size(streams)))
            continue;
        printf("from channel %.0f: %.4g Gb/s, %.3g%% lost\n", cli_number(stream, "frequency"),
               cli_number(stream, "rate_bits_per_s") / 1e9,
               100 * cli_number(stream, "lost_fraction"));
        json_array_foreach(fengines, k, fengine) {
            if (start_row("", k, json_array_size(fengines)))
                printf("  F-engine %.0f: %.0f packets, %.3g%% lost\n",
                       cli_number(fengine, "feng_id"), cli_number(fengine, "n_packets"),
                       100 * cli_number(fengine, "lost_fraction"));
        }
    }
}

static void print_recorder(const json_t *mwax)
{
    size_t i;
    json_t *fault;
    printf("recorder    header version %.0f, %s; inputs shifted by up to %.0f samples\n",
           cli_number(mwax, "header_version"),
           json_is_true(json_object_get(mwax, "oversampled")) ? "oversampled"
                                                              : "critically sampled",
           cli_number(mwax, "largest_shift_samples"));
    if (cli_number(mwax, "n_packets") > 0)
        printf("packets     %.0f lost of %.0f; files examined: %.0f\n",
               cli_number(mwax, "n_lost_packets"), cli_number(mwax, "n_packets"),
               cli_number(mwax, "n_files_examined"));
    json_array_foreach(json_object_get(mwax, "faults"), i, fault)
        printf("fault       %s\n", json_string_value(fault));
}

static void print_input_levels(const json_t *input)
{
    const json_t *counts = json_object_get(input, "code_counts"),
                 *pol = json_object_get(input, "pol");
    printf("%s%s%s: ", cli_string(input, "antenna"), json_is_string(pol) ? " " : "",
           json_is_string(pol) ? json_string_value(pol) : "");
    if (isnan(cli_number(input, "rms"))) {
        puts("no valid samples");
        return;
    }
    printf("rms %.3f, mean %+.3f", cli_number(input, "rms"), cli_number(input, "mean"));
    double total = 0;
    size_t n_shown = json_array_size(counts) <= 4 ? json_array_size(counts) : 0;
    for (size_t code = 0; code < n_shown; code++)
        total += json_number_value(json_array_get(counts, code));
    for (size_t code = 0; code < n_shown; code++)
        printf("%s %.1f%%", code ? "" : ", codes",
               100 * json_number_value(json_array_get(counts, code)) / total);
    putchar('\n');
}

static void print_levels(const json_t *facts)
{
    const json_t *levels = json_object_get(facts, "levels"),
                 *sampled = json_object_get(facts, "sampled");
    size_t i;
    json_t *input;
    json_array_foreach(levels, i, input) {
        if (start_row("levels", i, json_array_size(levels)))
            print_input_levels(input);
    }
    char causes[256];
    cli_list_causes(sampled, causes, sizeof causes);
    if (*causes)
        printf("lost        %.3g%% of the samples looked at (%s)\n",
               100 * cli_number(sampled, "lost_fraction"), causes);
}

static void print_facts(const json_t *facts)
{
    const json_t *metafits = json_object_get(facts, "metafits");
    bool has_samples = cli_number(facts, "n_files") > 0;
    printf("format      %s\n", cli_string(facts, "format"));
    if (metafits)
        printf("metafits    %s\nobservation %.0f, %s, project %s, mode %s\n",
               cli_string(metafits, "path"), cli_number(facts, "obsid"),
               cli_string(metafits, "name"), cli_string(metafits, "project"),
               cli_string(metafits, "mode"));
    if (has_samples)
        printf("files       %.0f\nsamples     %s, %.0f-bit, rate %s\n",
               cli_number(facts, "n_files"),
               json_is_true(json_object_get(facts, "complex")) ? "complex" : "real",
               cli_number(facts, "bits"), cli_quantity(facts, "sample_rate_hz", RV_HERTZ).text);
    printf("start (UTC) %s\nduration    %s\n", cli_string(facts, "start_utc"),
           cli_quantity(facts, "duration_s", RV_SECONDS).text);
    print_bands(json_object_get(facts, "bands"));
    print_antennas(facts);
    if (has_samples) {
        print_threads(json_object_get(facts, "vdif"));
        if (json_object_get(facts, "spead"))
            print_streams(json_object_get(facts, "spead"));
        if (json_object_get(facts, "mwax"))
            print_recorder(json_object_get(facts, "mwax"));
        print_gaps(facts);
        print_levels(facts);
    }
}

/* Text from a file must not steer the terminal. */
static void print_text(const char *before, const json_t *text)
{
    char *printable = rv_printable(json_is_string(text) ? json_string_value(text) : "unknown");
    printf("%s%s", before, printable ? printable : "");
    free(printable);
}

static void print_words(const char *title, const json_t *words)
{
    size_t i;
    json_t *word;
    printf("%-*s%s", INDENT - 1, title, json_array_size(words) ? "" : " none");
    json_array_foreach(words, i, word)
        print_text(" ", word);
    putchar('\n');
}

static void print_rows(const char *title, const json_t *texts)
{
    size_t i;
    json_t *text;
    json_array_foreach(texts, i, text) {
        if (start_row(title, i, json_array_size(texts))) {
            print_text("", text);
            putchar('\n');
        }
    }
}

static void print_range(const char *name, const json_t *piece, const char *count_key)
{
    const json_t *span = json_object_get(piece, name);
    printf("%s %.0f to %.0f of %.0f", name, json_number_value(json_array_get(span, 0)),
           json_number_value(json_array_get(span, 1)) - 1, cli_number(piece, count_key));
}

static void print_record(const json_t *record)
{
    const json_t *piece = json_object_get(record, "piece"),
                 *merged = json_object_get(record, "merged"),
                 *losses = json_object_get(record, "losses");
    char causes[256];
    print_text("written by  ", json_object_get(record, "program"));
    print_text(" ", json_object_get(record, "version"));
    print_words("\ncommand    ", json_object_get(record, "command"));
    printf("input files %.0f\n", cli_number(record, "n_input_files"));
    print_rows("", json_object_get(record, "inputs"));
    print_words("corrections", json_object_get(record, "corrections"));
    print_rows("notes", json_object_get(record, "notes"));
    cli_list_causes(losses, causes, sizeof causes);
    printf("lost        %.3g%% of %.0f samples", 100 * cli_number(losses, "lost_fraction"),
           cli_number(losses, "total_samples"));
    json_t *list = json_sprintf("%s%s", *causes ? "; " : "", causes);
    print_text("", list);
    json_decref(list);
    putchar('\n');
    if (piece) {
        printf("piece       of shard %.0f/%.0f: ", cli_number(piece, "shard"),
               cli_number(piece, "n_shards"));
        print_range("integrations", piece, "job_integrations");
        printf(", ");
        print_range("bands", piece, "job_bands");
        puts(", counted from 0");
    }
    if (merged) {
        printf("merged      from %.0f pieces\n", cli_number(merged, "n_pieces"));
        print_words("", json_object_get(merged, "command"));
    }
}

static void print_output(const json_t *facts)
{
    print_text("file        ", json_object_get(facts, "path"));
    print_text("\nformat      ", json_object_get(facts, "format"));
    printf(", %s\n", cli_quantity(facts, "size_bytes", RV_BYTES).text);
    if (cli_number(facts, "n_integrations") > 0)
        printf("resolution  %.0f x %s, %s\n", cli_number(facts, "n_integrations"),
               cli_quantity(facts, "time_res_s", RV_SECONDS).text,
               cli_quantity(facts, "freq_res_hz", RV_HERTZ).text);
    if (cli_number(facts, "n_antennas") > 0)
        printf("antennas    %.0f\n", cli_number(facts, "n_antennas"));
    if (cli_number(facts, "n_rows") > 0) {
        printf("rows        %.0f, from %s to %s UTC\n", cli_number(facts, "n_rows"),
               cli_string(facts, "first_utc"), cli_string(facts, "last_utc"));
        printf("channels    %.0f, from %s to %s; products: %.0f\n", cli_number(facts, "n_channels"),
               cli_quantity(facts, "first_channel_hz", RV_HERTZ).text,
               cli_quantity(facts, "last_channel_hz", RV_HERTZ).text,
               cli_number(facts, "n_products"));
        print_rows("sources", json_object_get(facts, "sources"));
    }
    print_record(json_object_get(facts, "record"));
}

static rv_status show_outputs(json_t *outputs, bool as_json, rv_error *err)
{
    for (size_t i = 0; !as_json && i < json_array_size(outputs); i++) {
        if (i > 0)
            putchar('\n');
        print_output(json_array_get(outputs, i));
    }
    json_t *facts = json_array_size(outputs) > 1 ? json_pack("{sO}", "files", outputs)
                                                 : json_incref(json_array_get(outputs, 0));
    rv_status st = as_json ? cli_write_summary(NULL, facts, err) : RV_OK;
    json_decref(facts);
    return st;
}

static void print_verdict(const json_t *entry, rv_verdict verdict)
{
    print_text("", json_object_get(entry, "path"));
    if (verdict.n_checked == 0)
        puts(": it has no checksums, so only its structure was checked");
    else if (verdict.n_unchecked > 0)
        printf(": %lld parts are sound, and %lld have no checksums\n", (long long)verdict.n_checked,
               (long long)verdict.n_unchecked);
    else
        puts(": sound");
}

/* Goes on past a damaged file, so that one run names them all. */
static rv_status verify(const rv_inputs *inputs, bool as_json, rv_error *err)
{
    json_t *files = json_array(), *facts = json_pack("{so}", "files", files);
    rv_status worst = facts ? RV_OK : rv_out_of_memory(err);
    for (size_t i = 0; facts && i < inputs->n_files; i++) {
        if (!rv_inspect_verifies(&inputs->files[i]))
            continue;
        rv_verdict verdict;
        rv_error why;
        rv_status st = rv_verify(inputs->files[i].path, &verdict, &why);
        json_t *entry = json_pack("{so so sI sI}", "path", rv_json_text(inputs->files[i].path),
                                  "fault", st == RV_OK ? json_null() : rv_json_text(why.text),
                                  "n_checked_parts", (json_int_t)verdict.n_checked,
                                  "n_unchecked_parts", (json_int_t)verdict.n_unchecked);
        if (st == RV_OK && !as_json)
            print_verdict(entry, verdict);
        json_array_append_new(files, entry);
        if (st != RV_OK && worst != RV_OK)
            cli_show_error(err);
        if (st != RV_OK)
            *err = why;
        worst = RV_MAX(worst, st);
    }
    if (facts && json_array_size(files) == 0)
        worst = rv_fail(err, RV_INPUT, "%s and the files with it: none is an output. Name one.",
                        inputs->files[0].path);
    rv_status st = as_json && facts ? cli_write_summary(NULL, facts, err) : RV_OK;
    json_decref(facts);
    return RV_MAX(worst, st);
}

static rv_status inspect(const rv_inputs *inputs, const arguments *args, rv_notes *notes,
                         rv_error *err)
{
    json_t *facts = NULL;
    if (!args->options.format)
        RV_TRY(rv_inspect_outputs(&facts, inputs, err));
    rv_status st = facts ? show_outputs(facts, args->json, err)
                         : rv_inspect(&facts, inputs, &args->options, notes, err);
    if (st == RV_OK && json_is_object(facts) && args->json)
        st = cli_write_summary(NULL, facts, err);
    else if (st == RV_OK && json_is_object(facts))
        print_facts(facts);
    json_decref(facts);
    return st;
}

rv_status cli_inspect(const cli_call *call, rv_error *err)
{
    static const struct argp_option options[] = {
        {"json", CLI_FIRST_KEY, NULL, 0, "Print everything, as JSON", 1},
        {"verify", CLI_FIRST_KEY + 1, NULL, 0, "Check outputs against their checksums", 1},
        {0}};
    static const struct argp_child children[] = {
        {&cli_source_argp, 0, "Input:", 2}, {&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {
        options, parse, "INPUT...",
        "Say what a recording, or a metafits, holds: times, antennas, bands, gaps and sampler "
        "levels. For an output, give its shape and provenance.",
        .children = children};
    arguments args = {.source.options = &args.options};
    cli_parse(&argp, call, &args);

    rv_inputs inputs;
    rv_status st = cli_find_inputs(&args.source, &inputs, err);
    if (st == RV_OK)
        st = args.verifies ? verify(&inputs, args.json, err)
                           : inspect(&inputs, &args, call->notes, err);
    rv_inputs_free(&inputs);
    return st;
}
