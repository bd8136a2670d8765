/* The threads of a block as fibres, for x86-64. swapcontext() would cost ten times as much. */
#include "gpu/emulator.h"

#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#define START_SWITCH(bottom, size) __sanitizer_start_switch_fiber(NULL, bottom, size)
#define FINISH_SWITCH(bottom, size) __sanitizer_finish_switch_fiber(NULL, bottom, size)
#else
#define START_SWITCH(bottom, size) ((void)(bottom), (void)(size))
#define FINISH_SWITCH(bottom, size) ((void)(bottom), (void)(size))
#endif

enum { MAX_THREADS = 256, GUARD_BYTES = 4096, STACK_BYTES = 64 << 10, SAVED_REGISTERS = 6 };

typedef enum { READY, IN_WARP_OPERATION, AT_BARRIER, DONE } fibre_state;

typedef struct {
    char *stack;
    void *top; /* of its stack, while it is parked */
    fibre_state state;
    void (*operation)(void *const *operands);
} fibre;

emu_index threadIdx, blockIdx, gridDim;
void *emu_shared;

static fibre fibres[MAX_THREADS];
static void *operands[MAX_THREADS];
static emu_kernel running;
static const void *running_args;

static void *scheduler_top;
static const void *scheduler_stack;
static size_t scheduler_stack_bytes;

/* Saves the registers that a callee must keep, and the stack pointer in `*from`. */
void emu_switch(void **from, void *to);
__asm__(".text\nemu_switch:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "pop %rax; jmp *%rax\n");

static void park(fibre_state state)
{
    fibre *self = &fibres[threadIdx.x];
    self->state = state;
    START_SWITCH(scheduler_stack, scheduler_stack_bytes);
    emu_switch(&self->top, scheduler_top);
    FINISH_SWITCH(&scheduler_stack, &scheduler_stack_bytes);
}

/* A fibre lives on from one block to the next. */
static void live(void)
{
    FINISH_SWITCH(&scheduler_stack, &scheduler_stack_bytes);
    for (;;) {
        running.run(running_args);
        park(DONE);
    }
}

static void resume(unsigned thread)
{
    fibre *f = &fibres[thread];
    if (!f->stack) {
        char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert(memory != MAP_FAILED);
        mprotect(memory, GUARD_BYTES, PROT_NONE);
        f->stack = memory + GUARD_BYTES;
        /* Staggered, so that the stacks do not all fall into one cache set. */
        uintptr_t *top =
            (uintptr_t *)(void *)(f->stack + STACK_BYTES - (size_t)thread % 64 * 64) - 2;
        *top = (uintptr_t)live;
        f->top = top - SAVED_REGISTERS;
    }
    threadIdx.x = thread;
    START_SWITCH(f->stack, STACK_BYTES);
    emu_switch(&scheduler_top, f->top);
    FINISH_SWITCH(NULL, NULL);
}

void emu_barrier(void)
{
    park(AT_BARRIER);
}

void emu_warp_operation(void (*operation)(void *const *operands), void *operand)
{
    fibres[threadIdx.x].operation = operation;
    operands[threadIdx.x] = operand;
    park(IN_WARP_OPERATION);
}

/* Runs a warp to its next barrier, or to its end. Its lanes must stop at the same places. */
static fibre_state run_warp(unsigned first)
{
    for (;;) {
        for (unsigned thread = first; thread < first + running.n_lanes; thread++) {
            resume(thread);
            assert(fibres[thread].state == fibres[first].state);
        }
        if (fibres[first].state != IN_WARP_OPERATION)
            return fibres[first].state;
        fibres[first].operation(&operands[first]);
    }
}

void emu_run_kernel(emu_kernel kernel, const void *args)
{
    assert(kernel.n_threads <= MAX_THREADS);
    running = kernel;
    running_args = args;
    gridDim.x = kernel.n_blocks;
    unsigned n_warps = kernel.n_threads / kernel.n_lanes;
    emu_shared = malloc(kernel.shared_bytes + 1);
    assert(emu_shared);
    for (blockIdx.x = 0; blockIdx.x < kernel.n_blocks; blockIdx.x++) {
        memset(emu_shared, 0xff, kernel.shared_bytes);
        for (fibre_state state = READY; state != DONE;) {
            for (unsigned i = 0; i < n_warps; i++) { /* every other block goes backwards */
                fibre_state reached =
                    run_warp((blockIdx.x % 2 ? n_warps - 1 - i : i) * kernel.n_lanes);
                assert(i == 0 || reached == state);
                state = reached;
            }
        }
    }
    free(emu_shared);
}
