/* The emulated runtime: devices, memory and streams. It aborts on a misuse that a GPU would punish.
 */
#include "base/memory.h"
#include "gpu/emulator.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POISON = 0xa5 };

typedef struct {
    char *start;
    size_t bytes;
    int device;
} allocation;

/* A kernel, a copy or a fill. */
typedef struct {
    emu_kernel kernel;
    void *to;
    const void *from;
    size_t bytes;
    int byte;
} task;

struct emu_stream {
    int device;
    task *tasks;
    size_t n_tasks;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations;
static size_t n_allocations;
static _Thread_local int current_device;
static _Thread_local emuError_t last_error;

static long setting(const char *name, long usual)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : usual;
}

static emuError_t count_call(void)
{
    static _Atomic long n_calls;
    long failure = setting("REVIS_EMULATED_FAILURE", 0);
    return ++n_calls >= failure && failure > 0 ? emuFailure : emuSuccess;
}

const char *emuGetErrorString(emuError_t code)
{
    static const char *const words[] = {"no error", "no emulated device", "out of memory",
                                        "a planted failure"};
    return words[code];
}

emuError_t emuGetLastError(void)
{
    emuError_t code = last_error;
    last_error = emuSuccess;
    return code;
}

emuError_t emuGetDeviceCount(int *count)
{
    *count = (int)setting("REVIS_EMULATED_GPUS", 1);
    return *count ? emuSuccess : emuNoDevice;
}

emuError_t emuGetDeviceProperties(device_properties *properties, int device)
{
    snprintf(properties->name, sizeof properties->name, "emulated %d", device);
    return count_call();
}

emuError_t emuSetDevice(int device)
{
    current_device = device;
    return emuSuccess;
}

emuError_t emuSetDeviceFlags(int flags)
{
    return flags == emuDeviceScheduleBlockingSync ? emuSuccess : emuFailure;
}

emuError_t emuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    *free_bytes = *total_bytes = (size_t)setting("REVIS_EMULATED_MEMORY", 1L << 30);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < n_allocations; i++)
        *free_bytes -= allocations[i].device == current_device ? allocations[i].bytes : 0;
    pthread_mutex_unlock(&lock);
    return count_call();
}

emuError_t emuMalloc(void **memory, size_t bytes)
{
    size_t free_bytes, total_bytes;
    emuError_t code = emuMemGetInfo(&free_bytes, &total_bytes);
    if (code != emuSuccess || bytes > free_bytes)
        return code != emuSuccess ? code : emuOutOfMemory;
    pthread_mutex_lock(&lock);
    *memory = malloc(bytes);
    if (!*memory || !rv_grow(&allocations, n_allocations, sizeof *allocations))
        abort();
    allocations[n_allocations++] =
        (allocation){memset(*memory, POISON, bytes), bytes, current_device};
    pthread_mutex_unlock(&lock);
    return emuSuccess;
}

emuError_t emuFree(void *memory)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < n_allocations; i++)
        if (allocations[i].start == memory)
            allocations[i] = allocations[--n_allocations];
    pthread_mutex_unlock(&lock);
    free(memory);
    return emuSuccess;
}

/* The device that holds `address`, or -1 for the host. */
static int owner_of(const void *address)
{
    int device = -1;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < n_allocations; i++)
        if ((size_t)address - (size_t)allocations[i].start < allocations[i].bytes)
            device = allocations[i].device;
    pthread_mutex_unlock(&lock);
    return device;
}

emuError_t emuHostRegister(void *host, size_t bytes, int flags)
{
    assert((size_t)host % 4096 == 0 && bytes % 4096 == 0 && flags == emuHostRegisterPortable);
    return count_call();
}

emuError_t emuHostUnregister(void *host)
{
    assert(owner_of(host) < 0);
    return emuSuccess;
}

emuError_t emuStreamCreateWithFlags(emuStream_t *stream, int flags)
{
    assert(flags == emuStreamNonBlocking);
    if (count_call() != emuSuccess)
        return emuFailure;
    *stream = calloc(1, sizeof **stream);
    assert(*stream);
    (*stream)->device = current_device;
    return emuSuccess;
}

emuError_t emuStreamDestroy(emuStream_t stream)
{
    emuStreamSynchronize(stream);
    free(stream->tasks);
    free(stream);
    return emuSuccess;
}

emuError_t emuStreamSynchronize(emuStream_t stream)
{
    emuError_t code = count_call();
    pthread_mutex_lock(&lock);
    for (const task *t = stream->tasks; t < stream->tasks + stream->n_tasks; t++) {
        if (code == emuSuccess && t->kernel.run)
            emu_run_kernel(t->kernel, t->to);
        else if (code == emuSuccess && t->from)
            memcpy(t->to, t->from, t->bytes);
        else if (code == emuSuccess)
            memset(t->to, t->byte, t->bytes);
        if (t->kernel.run)
            free(t->to);
    }
    stream->n_tasks = 0;
    pthread_mutex_unlock(&lock);
    return code;
}

static void enqueue(emuStream_t stream, task t)
{
    assert(stream->device == current_device);
    if (!rv_grow(&stream->tasks, stream->n_tasks, sizeof t))
        abort();
    stream->tasks[stream->n_tasks++] = t;
}

emuError_t emuMemcpyAsync(void *to, const void *from, size_t bytes, emuMemcpyKind kind,
                          emuStream_t stream)
{
    assert(owner_of(to) == (kind == emuMemcpyDeviceToHost ? -1 : stream->device));
    assert(owner_of(from) == (kind == emuMemcpyHostToDevice ? -1 : stream->device));
    enqueue(stream, (task){.to = to, .from = from, .bytes = bytes});
    return count_call();
}

emuError_t emuMemsetAsync(void *to, int byte, size_t bytes, emuStream_t stream)
{
    assert(owner_of(to) == stream->device);
    enqueue(stream, (task){.to = to, .bytes = bytes, .byte = byte});
    return count_call();
}

void emu_launch(emuStream_t stream, emu_kernel kernel, const void *args, size_t bytes)
{
    void *copy = malloc(bytes);
    assert(copy && kernel.n_blocks > 0);
    enqueue(stream, (task){kernel, .to = memcpy(copy, args, bytes)});
    last_error = count_call();

    const char *path = getenv("REVIS_EMULATED_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%d\n", stream->device);
        fclose(log);
    }
}
