/* The observation: what any reader says about its data, in terms that suit every telescope.
 * A real number that the data do not give is NaN. */
#ifndef RV_OBS_OBS_H
#define RV_OBS_OBS_H

#include "base/time.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RV_MAX_INPUTS = 4096,
    RV_MAX_CHANS = 1 << 20, /* in a band */
    RV_MAX_GAP_S = 60,      /* a longer gap is a pause in the recording, and is not filled */
};

typedef struct {
    double latitude_rad, longitude_rad, height_m; /* WGS84 */
} rv_site;

typedef struct {
    double ra_rad, dec_rad; /* ICRS */
} rv_direction;

/* RV_AS_THE_ARRAY leaves it to the observation's `mount`. */
typedef enum {
    RV_AS_THE_ARRAY,
    RV_AZ_EL,
    RV_EQUATORIAL,
    RV_XY_EAST_WEST, /* its fixed axis lies so */
    RV_XY_NORTH_SOUTH,
    RV_NASMYTH_RIGHT,
    RV_NASMYTH_LEFT,
} rv_mount;

typedef struct {
    char name[48];
    int number;      /* distinct, and stable between observations where the telescope has one */
    double enu_m[3]; /* east, north and up from the site */
    bool flagged;

    /* For VLBI stations; zero for others. */
    rv_mount mount;
    double axis_offset_m;
    char feeds[3]; /* a letter for each polarisation, which may differ from the observation's */
    int bits;
} rv_antenna;

/* One polarisation of one antenna. */
typedef struct {
    int position;   /* its place in a block */
    int loss_group; /* inputs of one group always lose the same samples */
    double cable_m; /* electrical length */
} rv_input;

typedef struct {
    int id;
    double first_hz; /* centre of the first channel, or zero frequency of a lone channel */
    int scheduled;   /* its place among the observation's bands, recorded or not */
} rv_band;

/* How one component of a sample is stored. The real part lies in the lower bits. */
typedef struct {
    int bits; /* 1, 2, 4 or 8 */
    bool is_complex;
    float levels[256]; /* by code */
} rv_coding;

/* How F-engines cut the data into heaps. All zero for data that came another way. An antenna's
 * number is then its feng_id, and a band is one stream, whose id is its first channel. */
typedef struct {
    int64_t origin_ticks, sample_ticks; /* sample s has the time stamp origin + s * sample_ticks */
    int heap_samples;                   /* every span starts and ends with a heap */
    int total_chans;                    /* of all streams, recorded or not */
} rv_heap_grid;

/* A band that is one stream of 8+8-bit two's complement about its `first_hz`, with channels centred
 * as MWAX centres them. All zero for other data. */
typedef struct {
    double width_hz; /* the useful part, which is less than the sample rate if it is oversampled */
    int usual_chans; /* to make of it, unless the user says; 1 needs no transform */
} rv_baseband;

/* What the metadata say that the visibilities need. */
typedef struct {
    rv_direction centre;  /* the observation's own phase centre */
    bool is_tracked;      /* the voltages are already phased to it */
    bool has_cables;      /* every input's `cable_m` is still in the voltages */
    float *digital_gains; /* of voltages, [band][input]; or NULL. Freed with the observation */
    bool has_passband;    /* every band has the same filter's shape */
    bool has_centre_spike;
    rv_instant good_from; /* earlier data are spoilt; zero if none are */
    int n_scheduled_bands;
} rv_needs;

typedef struct {
    const char *format;
    const char *telescope;
    int64_t id; /* the telescope's own number for the observation, or 0 */
    rv_site site;
    double dut1_s;
    char feeds[3];            /* that name the products: "XY" or "RL", or one of those letters */
    const char *mount;        /* in pyuvdata's words */
    double feed_angle_rad[2]; /* of X and Y, from north through east */

    /* What to ask the user for when positions or frequencies are unknown; NULL when known. */
    const char *sky_remedy;
    const char *metadata_path; /* the file that described the array, or NULL */

    int n_antennas, n_pols, n_loss_groups;
    rv_antenna *antennas; /* in output order */
    rv_input *inputs;     /* [antenna][polarisation], X before Y */

    int n_bands, n_chans; /* channels in each band */
    rv_band *bands;       /* in ascending order */
    double chan_width_hz;
    bool bands_interleaved; /* one read gives every band */
    bool inputs_adjacent;   /* the inputs of one channel and time lie side by side */
    bool can_channelise;    /* a band is a single stream of samples, for an FFT to divide */
    bool can_shift;         /* the source heeds a block's `shifts` */
    rv_baseband baseband;
    rv_needs needs;

    rv_coding coding;
    rv_clock clock;
    rv_heap_grid heaps;
    int n_spans;
    rv_span *spans; /* the stretches of time between pauses, ascending */
} rv_obs;

/* Allocates the arrays of a zeroed `obs` and marks every physical quantity unknown. */
rv_status rv_obs_init(rv_obs *obs, int n_antennas, int n_pols, int n_bands, rv_error *err);

/* Adds samples that were recorded, in ascending order of `first`. Needs the clock. */
rv_status rv_obs_add_span(rv_obs *obs, rv_span span, rv_error *err);

/* The same for any number in any order, which it sorts. */
rv_status rv_obs_add_spans(rv_obs *obs, rv_span *spans, size_t count, rv_error *err);

/* From the first sample to the last, pauses included. */
rv_span rv_obs_extent(const rv_obs *obs);

void rv_obs_free(rv_obs *obs);

/* If every code has the level of the two's-complement number `code ^ flip`, gives `flip`
 * repeated through a byte. Otherwise gives -1. */
int rv_coding_flip(const rv_coding *coding);

bool rv_coding_is_integer(const rv_coding *coding);

void rv_coding_set_twos_complement(rv_coding *coding);

/* Bits in one real or complex sample. */
static inline int rv_coding_sample_bits(const rv_coding *coding)
{
    return coding->bits * (coding->is_complex ? 2 : 1);
}

#endif
