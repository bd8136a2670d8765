AC_PREREQ([2.69])
AC_INIT([revis], [0.1.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects no-define tar-ustar -Wall])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O3 -g}"
AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_PATH_TOOL([PKG_CONFIG], [pkg-config])
AC_COMPILE_IFELSE(
  [AC_LANG_PROGRAM([[typedef char fits[__BYTE_ORDER__ == 1234 && sizeof(long) == 8 ? 1 : -1];]])],
  [], [AC_MSG_ERROR([revis needs a 64-bit little-endian processor])])

RV_LIBRARY([cfitsio], [cfitsio], [fitsio.h], [cfitsio], [ffimem], [libcfitsio-dev])
RV_LIBRARY([hdf5], [hdf5-serial hdf5], [hdf5.h], [hdf5], [H5Dget_chunk_info_by_coord], [libhdf5-dev])
RV_LIBRARY([fftw], [fftw3f], [fftw3.h], [fftw3f], [fftwf_execute], [libfftw3-dev])
RV_LIBRARY([erfa], [erfa], [erfa.h], [erfa], [eraAtco13], [liberfa-dev])
RV_LIBRARY([libarchive], [libarchive], [archive.h], [archive], [archive_read_free], [libarchive-dev])
RV_LIBRARY([jansson], [jansson], [jansson.h], [jansson], [json_object_update_new], [libjansson-dev])
RV_LIBRARY([libpcap], [libpcap], [pcap/pcap.h], [pcap], [pcap_fopen_offline], [libpcap-dev])
RV_LIBRARY([zlib], [zlib], [zlib.h], [z], [compress2], [zlib1g-dev])
RV_LIBRARY([liblzf], [liblzf], [lzf.h], [lzf], [lzf_decompress], [liblzf-dev])
RV_LIBRARY([libpng], [libpng], [png.h], [png], [png_image_write_to_memory], [libpng-dev])
RV_LIBRARY([inih], [inih], [ini.h], [inih], [ini_parse_stream], [libinih-dev])
AS_CASE([$with_inih,`$PKG_CONFIG --modversion inih 2>/dev/null`], [check,[[1-9]][[0-9]]],
  [DEP_CPPFLAGS="$DEP_CPPFLAGS -DRV_INIH_VERSION=`$PKG_CONFIG --modversion inih`"])
RV_LIBRARY([giza], [giza], [giza.h], [giza], [giza_open_device_size], [giza-dev], [RV_HAVE_GIZA])
AC_SUBST([DEP_CPPFLAGS])
AC_SUBST([DEP_LIBS])

RV_KERNEL_SET([AVX2], [-mavx2 -mfma], [immintrin.h],
  [(void)_mm256_maddubs_epi16(_mm256_setzero_si256(), _mm256_setzero_si256());])
RV_KERNEL_SET([AVX512], [-mavx2 -mfma -mavx512f -mavx512bw -mavx512dq], [immintrin.h],
  [(void)_mm512_maddubs_epi16(_mm512_setzero_si512(), _mm512_setzero_si512());])
RV_KERNEL_SET([VNNI], [-mavx2 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vnni], [immintrin.h],
  [__m512i z = _mm512_setzero_si512(); (void)_mm512_dpbusd_epi32(z, z, z);])
RV_KERNEL_SET([NEON], [-march=armv8.2-a+dotprod], [arm_neon.h],
  [(void)vdotq_s32(vdupq_n_s32(0), vdupq_n_s8(0), vdupq_n_s8(0));])
AC_SUBST([KERNEL_CPPFLAGS])

RV_GPU

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR_CFLAGS], [-Werror])])

AC_CHECK_HEADER([cmocka.h], [], [], [#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>])
AM_CONDITIONAL([CMOCKA], [test "$ac_cv_header_cmocka_h" = yes])

# Only the benchmark needs it.
AC_SUBST([OPENBLAS_CFLAGS], [`$PKG_CONFIG --cflags openblas 2>/dev/null`])
AC_SUBST([OPENBLAS_LIBS], [`$PKG_CONFIG --libs openblas 2>/dev/null`])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
