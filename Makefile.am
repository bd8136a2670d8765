ACLOCAL_AMFLAGS = -I m4

ARFLAGS = cr
DEFS = -D_GNU_SOURCE -DRV_VERSION=\"$(PACKAGE_VERSION)\"
AM_CPPFLAGS = -I$(srcdir)/src $(DEP_CPPFLAGS) $(KERNEL_CPPFLAGS)
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra $(WERROR_CFLAGS)

bin_PROGRAMS = revis
noinst_LIBRARIES =
EXTRA_DIST = bootstrap README.md src/README.md data-samples tests pyproject.toml .clang-format .clang-tidy .ci
check_PROGRAMS =
EXTRA_PROGRAMS =
TESTS =
CLEANFILES = $(EXTRA_PROGRAMS)

# A whole directory in EXTRA_DIST brings along what was built in it.
dist-hook:
	find $(distdir) \( -name __pycache__ -o -name .deps -o -name .dirstamp -o -name '*.o' \) \
		-prune -exec rm -rf {} +

# For a directory within another build, from which it differs only in its GPU back end: links revis
# from that build's objects.
.PHONY: borrowed-revis
borrowed-revis: $(gpu_backend)
	cd .. && $(CCLD) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -o '$(abs_builddir)/revis' $(revis_OBJECTS) \
		$(REVIS_LIBS) '$(abs_builddir)/$(gpu_backend)' $(GPU_LIBS)

include src/local.am
include man/local.am
include jobs/local.am
include tests/unit/local.am
include tests/kernels/local.am
include tests/gpu/local.am
include tests/fuzz/local.am
include tests/bench/local.am
