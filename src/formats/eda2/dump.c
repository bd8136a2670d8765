#include "formats/eda2/dump.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/memory.h"
#include "base/saved_plan.h"
#include "base/text.h"
#include "formats/uvh5/h5.h"
#include "formats/uvh5/lzf.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    STATION_ANTENNAS = 256,
    LAST_CHANNEL = 511,
    MAX_RUNS = 1 << 22,
    MAX_FILE_PIECES = 1 << 12, /* chunks or buffers that are looked up one by one */
};

static const char SAMPLES[] = "/chan_/data", STAMPS[] = "/sample_timestamps/data";
static const double SAMPLE_S = (double)RV_EDA2_RATE_SECONDS / RV_EDA2_RATE_SAMPLES;
static const double MAX_ROWS = 0x1p40, MAX_APART_S = 1e8;

/* One HDF5 file. Its datasets close with it. */
typedef struct {
    const char *path;
    rv_h5 h5;
    hid_t samples, stamps;
    int64_t n_rows, n_columns;
    int tile, n_pols;
    int64_t stretch_rows; /* that lie together, or 0 if only HDF5 can read them */
    bool is_chunked;
} table;

static bool starts_as_hdf5(const char *path)
{
    static const char signature[] = "\211HDF\r\n\032\n";
    char head[sizeof signature - 1];
    return rv_infile_read_at(path, head, sizeof head, 0, &(rv_error){""}) == RV_OK &&
           memcmp(head, signature, sizeof head) == 0;
}

static bool is_hdf5(const rv_input_file *file)
{
    return rv_fact_test("HDF5", file, starts_as_hdf5);
}

static bool is_named(const rv_input_file *file, const char *ending)
{
    static const char start[] = "channel_cont_";
    return strncmp(rv_base_name(file->path), start, sizeof start - 1) == 0 &&
           rv_ends_with(file->path, ending);
}

/* HDF5 reads by itself, and a failed read may look like a missing attribute. So errno decides
 * whether `use` is run again. */
static rv_status with_table(const char *path,
                            rv_status (*use)(table *t, void *context, rv_error *err), void *context,
                            rv_error *err)
{
    for (int n_tries = 0;;) {
        errno = 0;
        table t = {.path = path};
        rv_h5_open(&t.h5, path);
        t.samples = H5Dopen2(t.h5.file, SAMPLES, H5P_DEFAULT);
        rv_status st = use(&t, context, err);
        int cause = errno;
        H5Dclose(t.samples);
        rv_h5_close(&t.h5);
        if (!rv_infile_try_again(cause, &n_tries)) {
            RV_TRY(rv_infile_give_up(path, cause, err));
            return st;
        }
    }
}

static rv_status check_table(table *t, void *unused, rv_error *err)
{
    (void)unused;
    if (t->samples >= 0)
        return RV_OK;
    return rv_fail(err, RV_INPUT, "%s: %s", t->path,
                   t->h5.failed ? "HDF5 cannot open it. It may be cut short: fetch it again."
                                : "it has no /chan_/data. Name a channel_cont file.");
}

static bool has_samples(const char *path)
{
    return with_table(path, check_table, NULL, &(rv_error){""}) == RV_OK;
}

bool rv_eda2_claims(const rv_input_file *file)
{
    return is_named(file, ".hdf5") || is_named(file, ".bin") ||
           (is_hdf5(file) && rv_fact_test("EDA2", file, has_samples));
}

static hid_t new_sample_type(void)
{
    hid_t pair = H5Tcreate(H5T_COMPOUND, 2);
    H5Tinsert(pair, "real", 0, H5T_NATIVE_INT8);
    H5Tinsert(pair, "imag", 1, H5T_NATIVE_INT8);
    return pair;
}

/* NaN if the file lacks it. */
static double attribute(const table *t, const char *name)
{
    double value = NAN;
    hid_t handle = H5Aopen_by_name(t->h5.file, "root", name, H5P_DEFAULT, H5P_DEFAULT);
    hid_t space = H5Aget_space(handle);
    if (H5Sget_simple_extent_npoints(space) != 1 || H5Aread(handle, H5T_NATIVE_DOUBLE, &value) < 0)
        value = NAN;
    H5Sclose(space);
    H5Aclose(handle);
    return value;
}

/* Reads whole rows of a dataset of one or two axes. */
static bool read_rows(hid_t dataset, hid_t type, int64_t first, int64_t n_rows, int64_t n_columns,
                      void *out)
{
    hsize_t corner[] = {(hsize_t)first, 0}, counts[] = {(hsize_t)n_rows, (hsize_t)n_columns};
    return rv_h5_read_block(dataset, type, 2, corner, counts, out);
}

/* The Unix time of a row, or NaN. Stamps that were never filled in are zero. */
static double stamp_of(const table *t, int64_t row)
{
    double unix_s = 0;
    return read_rows(t->stamps, H5T_NATIVE_DOUBLE, row, 1, 1, &unix_s) && unix_s > 0 ? unix_s : NAN;
}

static rv_status read_shape(table *t, rv_error *err)
{
    hsize_t lengths[2] = {0, 0};
    hid_t space = H5Dget_space(t->samples), type = H5Dget_type(t->samples);
    bool is_table = H5Sget_simple_extent_ndims(space) == 2 &&
                    H5Sget_simple_extent_dims(space, lengths, NULL) == 2 &&
                    H5Tget_size(type) == 2 && H5Tget_member_index(type, "real") >= 0 &&
                    H5Tget_member_index(type, "imag") >= 0;
    H5Tclose(type);
    H5Sclose(space);
    t->n_pols = attribute(t, "n_pols") == 1 ? 1 : 2;
    if (!is_table || (double)lengths[0] > MAX_ROWS || lengths[1] == 0 ||
        lengths[1] % (hsize_t)t->n_pols || lengths[1] / (hsize_t)t->n_pols > RV_EDA2_MAX_ANTENNAS)
        return rv_fail(err, RV_INPUT,
                       "%s: %s is not a table of times by at most %d antennas, with 8-bit members "
                       "real and imag. Name a channel_cont file.",
                       t->path, SAMPLES, RV_EDA2_MAX_ANTENNAS);
    t->n_rows = (int64_t)lengths[0];
    t->n_columns = (int64_t)lengths[1];

    /* A merged file keeps the attributes of its first tile. */
    double n_inputs = t->n_pols * attribute(t, "n_antennas"), n_chans = attribute(t, "n_chans");
    double tile = n_inputs == (double)t->n_columns ? attribute(t, "tile_id") : 0;
    double step_s = attribute(t, "tsamp");
    if (n_chans > 1 && n_chans * n_inputs == (double)t->n_columns)
        return rv_fail(
            err, RV_INPUT,
            "%s: it has several channels, and revis reads dumps of one. Name a channel_cont file.",
            t->path);
    if (step_s > 0 && fabs(step_s / SAMPLE_S - 1) > 1e-3)
        return rv_fail(err, RV_INPUT,
                       "%s: its samples are %g s apart, not 1.08 us. Name a channel_cont file.",
                       t->path, step_s);
    if ((tile + 1) * n_inputs / t->n_pols > RV_EDA2_MAX_ANTENNAS)
        return rv_fail(err, RV_INPUT, "%s: tile %g lies past antenna %d. Mend its tile_id.",
                       t->path, tile, RV_EDA2_MAX_ANTENNAS);
    t->tile = tile > 0 ? (int)tile : 0;
    return RV_OK;
}

static rv_status read_storage(table *t, rv_error *err)
{
    hsize_t chunk[2] = {0, 0};
    hid_t creation = H5Dget_create_plist(t->samples);
    hid_t type = H5Dget_type(t->samples), plain = new_sample_type();
    t->is_chunked = H5Pget_layout(creation) == H5D_CHUNKED && H5Pget_chunk(creation, 2, chunk) == 2;
    if (H5Tequal(type, plain) > 0 && H5Pget_nfilters(creation) == 0) {
        if (!t->is_chunked && H5Dget_offset(t->samples) != HADDR_UNDEF)
            t->stretch_rows = t->n_rows;
        else if ((int64_t)chunk[1] == t->n_columns &&
                 (int64_t)chunk[0] * MAX_FILE_PIECES >= t->n_rows)
            t->stretch_rows = (int64_t)chunk[0];
    }
    H5Tclose(plain);
    H5Tclose(type);
    H5Pclose(creation);

    hbool_t is_safe = false;
    if (t->stretch_rows == 0 && t->n_rows > 0 &&
        (H5is_library_threadsafe(&is_safe) < 0 || !is_safe || rv_h5_register_lzf() < 0))
        return rv_fail(err, RV_INPUT,
                       "%s: its samples are compressed or scattered, and this build of HDF5 cannot "
                       "read them in threads. Copy it with h5repack -f NONE -l CONTI.",
                       t->path);
    return RV_OK;
}

/* Where a row lies, if it was written. */
static bool locate(const table *t, int64_t row, int64_t *offset)
{
    haddr_t address = HADDR_UNDEF;
    hsize_t corner[] = {(hsize_t)(row - row % t->stretch_rows), 0}, size;
    unsigned filters;
    if (!t->is_chunked)
        address = H5Dget_offset(t->samples);
    else if (H5Dget_chunk_info_by_coord(t->samples, corner, &filters, &address, &size) < 0)
        return false;
    if (address > (haddr_t)INT64_MAX / 2)
        return false;
    *offset = (int64_t)address + row % t->stretch_rows * t->n_columns * RV_EDA2_SAMPLE_BYTES;
    return true;
}

static rv_status add_run(rv_eda2_dump *dump, rv_eda2_run run, rv_error *err)
{
    if (dump->n_runs == MAX_RUNS)
        return rv_fail(err, RV_INPUT, "%s: the dump has over %d pieces. Name fewer files.",
                       run.path, MAX_RUNS);
    if (!rv_grow(&dump->runs, dump->n_runs, sizeof run))
        return rv_out_of_memory(err);
    dump->runs[dump->n_runs++] = run;
    return RV_OK;
}

/* The recorder stamps each buffer that it appends, and may have dropped some between them. */
static rv_status add_runs(rv_eda2_dump *dump, const table *t, rv_error *err)
{
    double stated_rows = attribute(t, "n_samples"), first_s = attribute(t, "ts_start");
    int64_t buffer_rows = t->n_rows, shift = 0;
    if (stated_rows >= fmax((double)t->n_rows / MAX_FILE_PIECES, 1) &&
        stated_rows < (double)t->n_rows)
        buffer_rows = (int64_t)stated_rows;

    for (int64_t row = 0, end; row < t->n_rows; row = end) {
        double unix_s = row % buffer_rows ? NAN : stamp_of(t, row);
        if (row == 0 && isnan(unix_s) && first_s > 0)
            unix_s = first_s;
        if (dump->n_files == 0 && row == 0)
            dump->start_unix_s = unix_s;
        if ((row == 0 && isnan(unix_s) != isnan(dump->start_unix_s)) ||
            fabs(unix_s - dump->start_unix_s) > MAX_APART_S || isinf(unix_s))
            return rv_fail(err, RV_INPUT,
                           "%s: its time stamps are missing or years from those of %s. Leave it "
                           "out.",
                           t->path, dump->name);
        if (!isnan(unix_s - dump->start_unix_s))
            shift = llround((unix_s - dump->start_unix_s) / SAMPLE_S) - row;

        end = RV_MIN(row - row % buffer_rows + buffer_rows, t->n_rows);
        if (t->stretch_rows)
            end = RV_MIN(row - row % t->stretch_rows + t->stretch_rows, end);
        rv_eda2_run run = {t->path, t->tile, {row + shift, end + shift}, row, -1};
        if (!t->stretch_rows || locate(t, row, &run.offset))
            RV_TRY(add_run(dump, run, err));
    }
    return RV_OK;
}

/* A dump, and what it was before the file in hand. */
typedef struct {
    rv_eda2_dump *dump, before;
} addition;

static rv_status add_table(table *t, void *context, rv_error *err)
{
    addition *a = context;
    rv_eda2_dump *dump = a->dump;
    a->before.runs = dump->runs;
    *dump = a->before;
    RV_TRY(check_table(t, NULL, err));
    t->stamps = H5Dopen2(t->h5.file, STAMPS, H5P_DEFAULT);
    RV_TRY(read_shape(t, err));
    RV_TRY(read_storage(t, err));
    if (t->n_rows == 0)
        return RV_OK;
    double stated = attribute(t, "channel_id");
    int channel = stated >= 1 && stated <= LAST_CHANNEL ? (int)stated : 0;
    if (dump->n_files == 0) {
        dump->name = t->path;
        dump->channel = channel;
        dump->file_antennas = (int)t->n_columns / t->n_pols;
        dump->n_pols = t->n_pols;
    }
    if (channel != dump->channel)
        return rv_fail(err, RV_INPUT,
                       "%s is of channel %d, but %s is of %d. Correlate one channel at a time.",
                       t->path, channel, dump->name, dump->channel);
    if (t->n_pols != dump->n_pols || t->n_columns / t->n_pols != dump->file_antennas)
        return rv_fail(err, RV_INPUT,
                       "%s has %d inputs, but %s has %d. Name the merged files or those of the "
                       "tiles, not both.",
                       t->path, (int)t->n_columns, dump->name, dump->file_antennas * dump->n_pols);
    RV_TRY(add_runs(dump, t, err));
    dump->n_files++;
    return RV_OK;
}

/* Stores or restores what a file added to the dump. */
static void code_addition(rv_fact *fact, rv_eda2_dump *dump, const rv_eda2_dump *before,
                          const char *path)
{
    const int64_t most = (int64_t)1 << 50;
    if (RV_FACT_NEAR(fact, dump->n_files, (int64_t)before->n_files, (int64_t)before->n_files,
                     (int64_t)before->n_files + 1) == before->n_files)
        return;
    if (before->n_files == 0) {
        dump->name = path;
        RV_FACT(fact, dump->channel, 0, LAST_CHANNEL);
        RV_FACT(fact, dump->file_antennas, 1, RV_EDA2_MAX_ANTENNAS);
        RV_FACT(fact, dump->n_pols, 1, 2);
        rv_fact_real(fact, &dump->start_unix_s);
    }
    rv_eda2_run last = {0};
    rv_fact_array(fact, &dump->runs, &dump->n_runs, before->n_runs, sizeof last);
    for (size_t i = before->n_runs; i < dump->n_runs; last = dump->runs[i++]) {
        rv_eda2_run *run = &dump->runs[i];
        int64_t length = last.samples.end - last.samples.first;
        run->path = path;
        RV_FACT(fact, run->tile, 0, RV_EDA2_MAX_ANTENNAS / dump->file_antennas - 1);
        int64_t first = RV_FACT_NEAR(fact, run->samples.first, last.samples.end, -most, most);
        RV_FACT_NEAR(fact, run->samples.end, first + length, first + 1, first + (int64_t)MAX_ROWS);
        RV_FACT_NEAR(fact, run->first_row, last.first_row + length, 0, (int64_t)MAX_ROWS);
        RV_FACT_NEAR(fact, run->offset, last.offset, -1, INT64_MAX / 4 * 3);
    }
}

/* Its times count from those of the `first` file that had samples. */
static rv_status add_hdf5(rv_eda2_dump *dump, const rv_input_file *file, const rv_input_file *first,
                          rv_notes *notes, rv_error *err)
{
    addition a = {dump, *dump};
    rv_fact fact = rv_fact_about("EDA2 runs", file);
    rv_fact_of_file(&fact, first);
    rv_fact_given(&fact, dump->n_files == 0);
    if (!rv_fact_recall(&fact))
        RV_TRY(with_table(file->path, add_table, &a, err));
    code_addition(&fact, dump, &a.before, file->path);
    if (dump->n_files == a.before.n_files)
        rv_note(notes, RV_WARNING, "%s: holds no samples.", file->path);
    return rv_fact_end(&fact, err);
}

/* Whether the names are channel_cont_DAY_SECOND_PART of one dump, and of successive parts. */
static bool follows(const char *earlier, const char *later)
{
    char words[2][3][10];
    for (int i = 0; i < 2; i++)
        if (sscanf(rv_base_name(i ? later : earlier), "channel_cont_%9[0-9]_%9[0-9]_%9[0-9]",
                   words[i][0], words[i][1], words[i][2]) != 3)
            return false;
    return strcmp(words[0][0], words[1][0]) == 0 && strcmp(words[0][1], words[1][1]) == 0 &&
           strtol(words[0][2], NULL, 10) + 1 == strtol(words[1][2], NULL, 10);
}

static rv_status add_bare(rv_eda2_dump *dump, const rv_input_file *file, rv_error *err)
{
    enum { ROW_BYTES = STATION_ANTENNAS * 2 * RV_EDA2_SAMPLE_BYTES };
    if (rv_ends_with(file->path, ".hdf5") || file->size < ROW_BYTES)
        return rv_fail(err, RV_INPUT, "%s: %s. Fetch it again.", file->path,
                       file->size < ROW_BYTES ? "empty, or shorter than one time step"
                                              : "not an HDF5 file");
    dump->name = dump->n_files++ ? dump->name : file->path;
    dump->file_antennas = STATION_ANTENNAS;
    dump->n_pols = 2;
    if (file->size % ROW_BYTES)
        dump->cut_file = file->path;
    return add_run(dump, (rv_eda2_run){file->path, 0, {0, file->size / ROW_BYTES}, 0, 0}, err);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(rv_base_name(((const rv_eda2_run *)a)->path),
                      rv_base_name(((const rv_eda2_run *)b)->path));
}

/* Bare files have no times, so only their names can join them. */
static rv_status join_bare(rv_eda2_dump *dump, rv_notes *notes, rv_error *err)
{
    qsort(dump->runs, dump->n_runs, sizeof *dump->runs, by_name);
    for (rv_eda2_run *run = dump->runs + 1; run < dump->runs + dump->n_runs; run++) {
        if (!follows(run[-1].path, run->path) || dump->cut_file == run[-1].path)
            return rv_fail(err, RV_INPUT,
                           "%s: bare files have no times, and this is not known to start where %s "
                           "ends. Correlate each by itself.",
                           run->path, run[-1].path);
        run->samples = (rv_span){run[-1].samples.end, run[-1].samples.end + run->samples.end};
    }
    if (dump->cut_file)
        rv_note(notes, RV_WARNING, "%s: ends within a time step, so it may be cut short.",
                dump->cut_file);
    return RV_OK;
}

static int by_tile_and_time(const void *a, const void *b)
{
    const rv_eda2_run *x = a, *y = b;
    return x->tile != y->tile ? RV_ORDER(x->tile, y->tile)
                              : RV_ORDER(x->samples.first, y->samples.first);
}

static rv_status put_in_order(rv_eda2_dump *dump, rv_error *err)
{
    rv_eda2_run *runs = dump->runs;
    int64_t first = INT64_MAX;
    qsort(runs, dump->n_runs, sizeof *runs, by_tile_and_time);
    for (size_t i = 0; i < dump->n_runs; i++) {
        first = RV_MIN(first, runs[i].samples.first);
        if (i > 0 && runs[i].tile == runs[i - 1].tile &&
            runs[i].samples.first < runs[i - 1].samples.end)
            return rv_fail(err, RV_INPUT,
                           "%s: by the time stamps, its samples overlap those of %s. Leave one "
                           "out.",
                           runs[i].path, runs[i - 1].path);
    }
    for (size_t i = 0; i < dump->n_runs; i++)
        runs[i].samples = (rv_span){runs[i].samples.first - first, runs[i].samples.end - first};
    dump->start_unix_s += (double)first * SAMPLE_S;
    return RV_OK;
}

rv_status rv_eda2_index(rv_eda2_dump *dump, const rv_inputs *inputs, rv_notes *notes, rv_error *err)
{
    *dump = (rv_eda2_dump){.name = inputs->files[0].path, .is_bare = true, .start_unix_s = NAN};
    rv_input_file *first = inputs->files, *end = inputs->files + inputs->n_files;
    for (rv_input_file *file = inputs->files; file < end; file++) {
        file->passed_over = !file->named && !rv_eda2_claims(file);
        dump->is_bare &= file->passed_over || !is_hdf5(file);
    }
    for (rv_input_file *file = inputs->files; file < end; file++) {
        /* A bare copy often lies beside the file that it was made from. */
        file->passed_over |= !dump->is_bare && !file->named && is_named(file, ".bin");
        if (file->passed_over)
            continue;
        if (dump->is_bare) {
            RV_TRY(add_bare(dump, file, err));
            continue;
        }
        if (!is_hdf5(file))
            return rv_fail(err, RV_INPUT, "%s: not an HDF5 file like the others. Leave it out.",
                           file->path);
        first = dump->n_files ? first : file;
        RV_TRY(add_hdf5(dump, file, first, notes, err));
    }
    if (dump->n_runs == 0)
        return rv_fail(err, RV_INPUT, "%s: no samples here. Name the channel_cont files.",
                       dump->name);
    return dump->is_bare ? join_bare(dump, notes, err) : put_in_order(dump, err);
}

typedef struct {
    int64_t first_row, n_rows, n_columns;
    uint8_t *rows;
} request;

static rv_status read_request(table *t, void *context, rv_error *err)
{
    const request *r = context;
    if (t->samples < 0)
        return rv_fail(err, RV_IO,
                       "%s: HDF5 can no longer open it, so it has shrunk or gone. Run again once "
                       "nothing else is changing it.",
                       t->path);
    hid_t type = new_sample_type();
    bool done = read_rows(t->samples, type, r->first_row, r->n_rows, r->n_columns, r->rows);
    H5Tclose(type);
    return done ? RV_OK
                : rv_fail(err, RV_INPUT,
                          "%s: %s is damaged, or compressed in a way that HDF5 cannot undo here. "
                          "Fetch it again, or copy it with h5repack -f NONE.",
                          t->path, SAMPLES);
}

rv_status rv_eda2_read(const rv_eda2_dump *dump, const rv_eda2_run *run, rv_span samples,
                       uint8_t *rows, rv_error *err)
{
    int64_t row_bytes = (int64_t)dump->file_antennas * dump->n_pols * RV_EDA2_SAMPLE_BYTES;
    int64_t skipped = samples.first - run->samples.first, n_rows = samples.end - samples.first;
    if (run->offset >= 0)
        return rv_infile_read_at(run->path, rows, (size_t)(n_rows * row_bytes),
                                 run->offset + skipped * row_bytes, err);
    request r = {run->first_row + skipped, n_rows, row_bytes / RV_EDA2_SAMPLE_BYTES, rows};
    return with_table(run->path, read_request, &r, err);
}
