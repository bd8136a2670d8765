# RV_GPU_TRY(NAME, COMPILER, FLAGS, LIBS)
# Takes this back end if a small kernel compiles with it and links into a C program.
AC_DEFUN([RV_GPU_TRY], [
AC_MSG_CHECKING([whether $2 builds for $1])
cat >conftest-gpu.cu <<'EOF'
#include "kernels/gpu/port.cuh"
KERNEL void set(int *out) { *out = 1; }
extern "C" int start(void) { queue(set, 1, nullptr, (int *)nullptr); return GPU(GetLastError)(); }
EOF
rv_saved_libs=$LIBS
LIBS="rv-gpu-trial.o $4 $LIBS"
AS_IF([$2 -std=c++17 $3 -I"$srcdir/src" -c -o rv-gpu-trial.o conftest-gpu.cu >&AS_MESSAGE_LOG_FD 2>&1],
  [AC_LINK_IFELSE([AC_LANG_PROGRAM([[int start(void);]], [[return start();]])],
                  [rv_gpu=$1 GPUCC=$2 GPU_FLAGS="$3" GPU_LIBS="$4"])])
LIBS=$rv_saved_libs
rm -f conftest-gpu.cu rv-gpu-trial.o
AS_IF([test $rv_gpu = $1], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
])

# RV_GPU_COMPILER(VARIABLE, PROGRAM, OPTION, USUAL-DIRECTORIES)
# Finds PROGRAM under the directory given as OPTION, or else on the PATH or in the usual places.
AC_DEFUN([RV_GPU_COMPILER], [
AS_CASE([$3], [no], [$1=], [yes|auto], [AC_PATH_PROG([$1], [$2], [], [$PATH:$4])], [$1=$3/bin/$2])
rv_root=`readlink -f "$$1" | sed 's|/bin/[[^/]]*$||'`
])

# RV_GPU
# Chooses CUDA, HIP or neither. Sets GPUCC, GPU_FLAGS, GPU_LIBS and the conditional GPU.
AC_DEFUN([RV_GPU], [
AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [insist on CUDA, for NVIDIA GPUs])],
            [], [with_cuda=auto])
AC_ARG_WITH([hip], [AS_HELP_STRING([--with-hip@<:@=DIR@:>@], [insist on HIP, for AMD GPUs])],
            [], [with_hip=auto])
AC_ARG_VAR([CUDA_ARCHS], [compute capabilities to build for; the last also gets PTX (75 80 90)])
AC_ARG_VAR([HIP_ARCHS], [AMD targets to build for (gfx90a, and gfx942 if hipcc knows it)])
AS_CASE([$with_cuda,$with_hip],
  [auto,auto|no,*|*,no], [], [auto,*], [with_cuda=no], [*,auto], [with_hip=no],
  [AC_MSG_ERROR([a build has one GPU back end: give --with-cuda or --with-hip, not both])])
rv_gpu=none

RV_GPU_COMPILER([NVCC], [nvcc], [$with_cuda], [$CUDA_HOME/bin:/usr/local/cuda/bin])
AS_IF([test -n "$NVCC"], [
  rv_flags= rv_libs=
  for rv_arch in ${CUDA_ARCHS-75 80 90}; do
    rv_flags="$rv_flags -gencode arch=compute_$rv_arch,code=sm_$rv_arch"
  done
  rv_flags="$rv_flags -gencode arch=compute_$rv_arch,code=compute_$rv_arch"
  # A packaged toolkit may keep its libraries with the system's, or under targets/.
  for rv_dir in "$rv_root/lib64" "$rv_root/lib" "$rv_root"/targets/*/lib; do
    test -z "$rv_libs" && test -f "$rv_dir/libcudart_static.a" && rv_libs="$rv_dir/libcudart_static.a"
  done
  RV_GPU_TRY([cuda], [$NVCC], [$rv_flags], [${rv_libs:--lcudart_static} -lstdc++ -ldl -lrt -lpthread])])

AS_IF([test $rv_gpu = none], [
  RV_GPU_COMPILER([HIPCC], [hipcc], [$with_hip], [$ROCM_PATH/bin:/opt/rocm/bin])
  rv_libs="-lamdhip64 -lstdc++"
  test -f "$rv_root/lib/libamdhip64.so" && rv_libs="-L$rv_root/lib -Wl,-rpath,$rv_root/lib $rv_libs"
  for rv_archs in "${HIP_ARCHS-gfx90a gfx942}" "${HIP_ARCHS-gfx90a}"; do
    rv_flags=-fPIC
    for rv_arch in $rv_archs; do
      rv_flags="$rv_flags --offload-arch=$rv_arch"
    done
    AS_IF([test -n "$HIPCC" && test $rv_gpu = none], [RV_GPU_TRY([hip], [$HIPCC], [$rv_flags], [$rv_libs])])
  done])

AS_CASE([$rv_gpu,$with_cuda,$with_hip],
  [none,auto,auto|none,auto,no|none,no,auto|none,no,no], [],
  [none,*], [AC_MSG_ERROR([the GPU compiler is missing or does not work; config.log says why. Load its module, or give its directory, as in --with-cuda=DIR.])])
AC_MSG_NOTICE([GPU back end: $rv_gpu])
AC_SUBST([GPUCC])
AC_SUBST([GPU_FLAGS])
AC_SUBST([GPU_LIBS])
AM_CONDITIONAL([GPU], [test $rv_gpu != none])
])
