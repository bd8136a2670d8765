# RV_LIBRARY(NAME, MODULES, HEADER, LIBRARY, FUNCTION, DEBIAN-PACKAGE, [MACRO])
# Finds a library under --with-NAME=DIR, or through the first of the pkg-config MODULES that
# exists, or on the compiler's own paths. Adds to DEP_CPPFLAGS and DEP_LIBS.
# With MACRO the library is optional, unless --with-NAME is given, and MACRO is defined if it is found.
AC_DEFUN([RV_LIBRARY], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1=DIR], [where $1 is installed])], [], [with_$1=check])
rv_cflags= rv_libs="-l$4"
AS_CASE([$with_$1],
  [no], [m4_ifval([$7], [], [AC_MSG_ERROR([revis cannot be built without $1])])],
  [yes|check], [for rv_module in $2; do
            if test -n "$PKG_CONFIG" && $PKG_CONFIG --exists $rv_module; then
              rv_cflags=`$PKG_CONFIG --cflags $rv_module`
              rv_libs=`$PKG_CONFIG --libs $rv_module`
              break
            fi
          done],
  [rv_cflags="-I$with_$1/include"
   for rv_dir in "$with_$1/lib" "$with_$1/lib64"; do
     test -d "$rv_dir" && rv_libs="-L$rv_dir -Wl,-rpath,$rv_dir $rv_libs"
   done])

rv_saved_cppflags=$CPPFLAGS rv_saved_libs=$LIBS
CPPFLAGS="$rv_cflags $CPPFLAGS" LIBS="$rv_libs $LIBS"
rv_found=no
AC_MSG_CHECKING([for $1])
AS_IF([test "$with_$1" != no], [AC_LINK_IFELSE(
  [AC_LANG_PROGRAM([[#include <$3>]], [[void (*volatile f)(void) = (void (*)(void))$5; return !f;]])],
  [rv_found=$rv_libs])])
AC_MSG_RESULT([$rv_found])
CPPFLAGS=$rv_saved_cppflags LIBS=$rv_saved_libs
AS_IF([test "$rv_found" != no],
  [DEP_CPPFLAGS="$DEP_CPPFLAGS $rv_cflags m4_ifval([$7], [-D$7])" DEP_LIBS="$DEP_LIBS $rv_libs"],
  [test -z "$7" || { test "$with_$1" != no && test "$with_$1" != check; }],
  [AC_MSG_ERROR([$1 is missing or too old. Load its module, give --with-$1=DIR, or install $6.])])
])

# RV_KERNEL_SET(NAME, FLAGS, HEADER, STATEMENT)
# If the compiler can build STATEMENT with FLAGS, defines RV_HAVE_NAME and the conditional NAME.
AC_DEFUN([RV_KERNEL_SET], [
rv_saved_cflags=$CFLAGS
CFLAGS="$CFLAGS $2"
AC_MSG_CHECKING([whether to build the $1 kernels])
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <$3>]], [[$4]])], [rv_can=yes], [rv_can=no])
AC_MSG_RESULT([$rv_can])
CFLAGS=$rv_saved_cflags
AS_IF([test $rv_can = yes], [KERNEL_CPPFLAGS="$KERNEL_CPPFLAGS -DRV_HAVE_$1"])
AC_SUBST([$1_CFLAGS], ["$2"])
AM_CONDITIONAL([$1], [test $rv_can = yes])
])
