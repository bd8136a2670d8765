/* Runs GPU kernels on the CPU, for tests: a fibre for each thread, one block at a time.
 *
 * Queued work runs only when its stream is waited for, new memory holds a poison byte, and each
 * warp runs as far as it can before the next starts. So a missing wait, initialisation or barrier
 * gives a wrong answer every time.
 *
 * The environment sets the scene:
 *   REVIS_EMULATED_GPUS        how many there are (1)
 *   REVIS_EMULATED_MEMORY      bytes on each (1 GiB)
 *   REVIS_EMULATED_FAILURE     the runtime call of this number fails, and all after it
 *   REVIS_EMULATED_MISCOUNT    if set, the matrix instruction gives wrong answers
 *   REVIS_EMULATED_LOG         a file to get a line, with its device, for each launch */
#ifndef RV_TESTS_GPU_EMULATOR_H
#define RV_TESTS_GPU_EMULATOR_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The runtime, under the names that CUDA and HIP share. */
typedef enum { emuSuccess, emuNoDevice, emuOutOfMemory, emuFailure } emuError_t;
typedef enum {
    emuMemcpyHostToDevice,
    emuMemcpyDeviceToHost,
    emuMemcpyDeviceToDevice
} emuMemcpyKind;
enum { emuDeviceScheduleBlockingSync, emuHostRegisterPortable, emuStreamNonBlocking };
typedef struct emu_stream *emuStream_t;
typedef struct {
    char name[32];
} device_properties;

const char *emuGetErrorString(emuError_t code);
emuError_t emuGetLastError(void);
emuError_t emuGetDeviceCount(int *count);
emuError_t emuGetDeviceProperties(device_properties *properties, int device);
emuError_t emuSetDevice(int device);
emuError_t emuSetDeviceFlags(int flags);
emuError_t emuMemGetInfo(size_t *free_bytes, size_t *total_bytes);
emuError_t emuMalloc(void **memory, size_t bytes);
emuError_t emuFree(void *memory);
emuError_t emuHostRegister(void *host, size_t bytes, int flags);
emuError_t emuHostUnregister(void *host);
emuError_t emuStreamCreateWithFlags(emuStream_t *stream, int flags);
emuError_t emuStreamDestroy(emuStream_t stream);
emuError_t emuStreamSynchronize(emuStream_t stream);
emuError_t emuMemcpyAsync(void *to, const void *from, size_t bytes, emuMemcpyKind kind,
                          emuStream_t stream);
emuError_t emuMemsetAsync(void *to, int byte, size_t bytes, emuStream_t stream);

typedef struct {
    void (*run)(const void *args);
    unsigned n_blocks, n_threads, n_lanes;
    size_t shared_bytes;
} emu_kernel;

/* Keeps a copy of `args`. A failure shows in emuGetLastError(). */
void emu_launch(emuStream_t stream, emu_kernel kernel, const void *args, size_t bytes);

/* In fibres.c. One kernel runs at a time. */
typedef struct {
    unsigned x;
} emu_index;
extern emu_index threadIdx, blockIdx, gridDim;
extern void *emu_shared;

void emu_run_kernel(emu_kernel kernel, const void *args);
void emu_barrier(void);

/* Returns once every lane has called it, and `operation` has run on all their operands. */
void emu_warp_operation(void (*operation)(void *const *operands), void *operand);

#ifdef __cplusplus
}
#endif

#endif
