#include "cli/version.h"

#include "kernels/gpu/backend.h"
#include "kernels/kernels.h"

#include <archive.h>
#include <erfaextra.h>
#include <fftw3.h>
#include <fitsio.h>
#include <hdf5.h>
#include <jansson.h>
#include <lzf.h>
#include <pcap/pcap.h>
#include <png.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#ifdef RV_HAVE_GIZA
#include <giza.h>
#endif

/* Libraries wrap their numbers in words of their own. */
static void print_library(const char *name, const char *text)
{
    text += strcspn(text, "0123456789");
    printf("  %-12s%.*s\n", name, (int)strspn(text, "0123456789."), text);
}

/* As they are loaded, where they can say. */
static void print_libraries(void)
{
    unsigned hdf5[3] = {0};
    float cfitsio;
    fits_get_version(&cfitsio);
    int packed = (int)(cfitsio * 10000 + 0.5); /* 4.0201 is 4.2.1 */
    printf("  %-12s%d.%d.%d\n", "cfitsio", packed / 10000, packed / 100 % 100, packed % 100);
    H5get_libversion(&hdf5[0], &hdf5[1], &hdf5[2]);
    printf("  %-12s%u.%u.%u\n", "HDF5", hdf5[0], hdf5[1], hdf5[2]);
    print_library("FFTW", fftwf_version);
    print_library("ERFA", eraVersion());
    print_library("libarchive", archive_version_string());
    print_library("Jansson", jansson_version_str());
    print_library("libpcap", pcap_lib_version());
    print_library("zlib", zlibVersion());
    print_library("libpng", png_get_libpng_ver(NULL));
    printf("  %-12s%d.%d (interface)\n", "liblzf", LZF_VERSION >> 8, LZF_VERSION & 0xff);
#ifdef RV_INIH_VERSION /* which only pkg-config knows */
    printf("  %-12s%d\n", "inih", RV_INIH_VERSION);
#else
    puts("  inih");
#endif
#ifdef RV_HAVE_GIZA
    int giza[3];
    giza_version(&giza[0], &giza[1], &giza[2]);
    printf("  %-12s%d.%d.%d\n", "giza", giza[0], giza[1], giza[2]);
#endif
}

void cli_print_version(void)
{
    const char *gpu = rv_gpu()->name;
    printf("revis " RV_VERSION "\nback ends: cpu%s%s\nkernels:", gpu ? ", " : "", gpu ? gpu : "");
    for (const rv_kernels *const *set = rv_kernel_sets; *set; set++)
        printf(" %s%s%s", (*set)->name, (*set)->runs_here() ? "" : " (not on this CPU)",
               set[1] ? "," : "\n");
    puts("libraries:");
    print_libraries();
}
