/* The sums of one segment on Hopper, where `mma.sync` reaches only two thirds of the tensor cores'
 * rate. The copy engine fills a ring of steps, and each four warps multiply together, with their
 * rows in registers and the columns in the ring. They take turns at the tensor cores unaided. */
#pragma once

#include "kernels/gpu/squares.cuh"

constexpr int TEAM_GROUPS = 4; /* of rows that a team takes, and of columns in one instruction */
constexpr int RING_LAG = 2;    /* a place is filled again this many steps after its use */

DEVICE uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

DEVICE void await(const uint64_t *barrier, unsigned round)
{
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
                 "@!p bra again; }" ::"r"(shared_address(barrier)),
                 "r"(round % 2)
                 : "memory");
}

DEVICE void copy_in(uint4 *to, const uint4 *from, int bytes, uint64_t *barrier)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes), "r"(shared_address(barrier))
                 : "memory");
}

/* sums[64 x 64] += a . b', where b has 128 bytes from one half of a step to the other, and 512
 * from one eight inputs to the next. */
DEVICE void team_multiply_add(int (*sums)[LANE_SUMS], fragment a, const uint4 *b)
{
    uint64_t described =
        shared_address(b) / 16 | vector_of(0, 1) << 16 | (uint64_t)vector_of(8, 0) << 32;
#define EIGHT(s)                                                                                   \
    "+r"(s[0]), "+r"(s[1]), "+r"(s[2]), "+r"(s[3]), "+r"(s[4]), "+r"(s[5]), "+r"(s[6]), "+r"(s[7])
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k32.s32.s8.s8 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, "
                 "%18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
                 "{%32, %33, %34, %35}, %36, 1;"
                 : EIGHT(sums[0]), EIGHT(sums[1]), EIGHT(sums[2]), EIGHT(sums[3])
                 : "r"(a.upper.x), "r"(a.lower.x), "r"(a.upper.y), "r"(a.lower.y), "l"(described));
#undef EIGHT
}

/* Keeps the compiler from moving a register's other uses in among the instructions that are under
 * way. */
template <class T> DEVICE void pin(T &value)
{
    UNROLL
    for (int i = 0; i < (int)(sizeof value / 4); i++)
        asm volatile("" : "+r"(((int *)&value)[i])::"memory");
}

template <int N_COLUMNS> DEVICE void start_step(warp_sums &sums, const uint4 *rows, const uint4 *b)
{
    fragment a[3] = {load(rows), load(rows + IMAGINARY_VECTORS)};
    a[2] = inverted(a[0]);
    pin(a);
    pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL
    for (int c = 0; c < N_COLUMNS; c += TEAM_GROUPS, b += TEAM_GROUPS * GROUP_VECTORS) {
        team_multiply_add(sums.re[0] + c, a[0], b);
        team_multiply_add(sums.im[0] + c, a[1], b);
        team_multiply_add(sums.re[0] + c, a[1], b + IMAGINARY_VECTORS);
        team_multiply_add(sums.im[0] + c, a[2], b + IMAGINARY_VECTORS);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Takes the steps of all a cell's segments in order. */
struct multiplier {
    square place;
    uint4 *ring;
    uint64_t *filled, *emptied;
    unsigned step;
};

/* A square on the diagonal has its rows as its columns. */
DEVICE void fill(const multiplier &m, unsigned step)
{
    const square &p = m.place;
    const int slot = step % RING_STEPS, group_bytes = GROUP_VECTORS * sizeof(uint4);
    if (threadIdx.x > 0 || step >= (unsigned)p.n_steps)
        return;
    const int row_bytes = smaller(p.n_groups - p.block.row, BLOCK_GROUPS) * group_bytes;
    const int column_bytes = p.block.row == p.block.column ? 0 : BLOCK_GROUPS * group_bytes;
    const uint4 *from = p.panel + (size_t)step * p.n_groups * GROUP_VECTORS;
    uint4 *to = m.ring + slot * 2 * SIDE_VECTORS;
    if (step >= RING_STEPS)
        await(m.emptied + slot, step / RING_STEPS - 1);
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
                     shared_address(m.filled + slot)),
                 "r"(row_bytes + column_bytes)
                 : "memory");
    copy_in(to, from + p.block.row * GROUP_VECTORS, row_bytes, m.filled + slot);
    if (column_bytes)
        copy_in(to + SIDE_VECTORS, from + p.block.column * GROUP_VECTORS, column_bytes,
                m.filled + slot);
}

DEVICE multiplier start_multiplier(const square &place)
{
    __shared__ uint64_t barriers[2 * RING_STEPS];
    multiplier m = {place, (uint4 *)shared_memory(), barriers, barriers + RING_STEPS, 0};
    if (threadIdx.x < 2 * RING_STEPS)
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async;" ::"r"(
                         shared_address(barriers + threadIdx.x)),
                     "r"(threadIdx.x < RING_STEPS ? 1 : THREADS / LANES)
                     : "memory");
    __syncthreads();
    for (int step = 0; step < RING_STEPS - RING_LAG; step++)
        fill(m, step);
    return m;
}

template <int N_COLUMNS> DEVICE void multiply_steps(multiplier &m, int n_steps, warp_sums &sums)
{
    const int columns = m.place.block.row == m.place.block.column ? 0 : SIDE_VECTORS;
    for (unsigned end = m.step + n_steps; m.step < end; m.step++) {
        const unsigned slot = m.step % RING_STEPS;
        const uint4 *staged = m.ring + slot * 2 * SIDE_VECTORS;
        await(m.filled + slot, m.step / RING_STEPS);
        __syncwarp();
        start_step<N_COLUMNS>(sums, staged + m.place.within.row * GROUP_VECTORS, staged + columns);
        fill(m, m.step + RING_STEPS - RING_LAG);
        __syncwarp();
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
        pin(sums);
        if (lane() == 0)
            asm volatile(
                "mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(m.emptied + slot))
                : "memory");
    }
}

DEVICE void multiply_segment(multiplier &m, int n_steps, warp_sums &sums)
{
    /* The shuffle shows the compiler that a team agrees. */
    int team = __shfl_sync(~0u, m.place.within.row / TEAM_GROUPS, 0);
    if (m.place.block.row == m.place.block.column && team == 0)
        multiply_steps<TEAM_GROUPS>(m, n_steps, sums);
    else
        multiply_steps<BLOCK_GROUPS>(m, n_steps, sums);
}
