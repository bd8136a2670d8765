/* The one file that the GPU compiler sees: the kernels, their launchers and the runtime calls. */
#include "kernels/gpu/channelise.cuh"
#include "kernels/gpu/fx.cuh"
#include "kernels/gpu/gridding.cuh"
#include "kernels/gpu/integers.cuh"
#include "kernels/gpu/output.cuh"
#include "kernels/gpu/pulsar.cuh"

#include <stdio.h>

typedef GPU(Stream_t) stream_t;

static rv_gpu_fault fault(GPU(Error_t) code)
{
    if (code == GPU(Success))
        return nullptr;
    (void)GPU(GetLastError)(); /* or the next launch would report it again */
    return GPU(GetErrorString)(code);
}

template <class Args>
static rv_gpu_fault launch(void (*kernel)(Args), size_t n_blocks, void *stream, const Args *args,
                           int shared_bytes = 0)
{
    if (n_blocks > UINT32_MAX / THREADS) /* HIP's limit, which is the lower */
        return "a work unit is too large for one launch";
    queue(kernel, (unsigned)n_blocks, stream, *args, shared_bytes);
    return fault(GPU(GetLastError)());
}

static size_t blocks_for(size_t n_threads)
{
    return divide_up<size_t>(n_threads, THREADS);
}

static size_t cell_count(const rv_gpu_cells &cells)
{
    return (size_t)cells.n_integrations * cells.n_chans;
}

static rv_gpu_fault launch_integers(void *stream, const rv_gpu_matrix_args *args)
{
    size_t n_cells = cell_count(args->cells), n_steps = n_cells * args->n_segments * args->n_steps;
    int bits = turn_bits(args->block);
    rv_gpu_fault f =
        launch(bits == 4   ? turn<4>
               : bits == 8 ? turn<8>
                           : turn<0>,
               blocks_for(n_steps * group_count(args->block) * RV_GPU_GROUP), stream, args);
    return f ? f
             : launch(multiply_integers, n_cells * blocks_per_cell(args->block), stream, args,
                      STAGED_BYTES);
}

template <class Args>
static rv_gpu_fault launch_fft(void (*in_shared)(Args), void (*in_global)(Args), int n_pieces,
                               void *stream, const Args *args)
{
    const rv_gpu_fft &fft = args->fft;
    return launch(fft.shared_points ? in_shared : in_global, smaller(fft.n_blocks, n_pieces),
                  stream, args, fft.shared_points * sizeof(float2));
}

static rv_gpu_fault launch_floats(void *stream, const rv_gpu_float_args *args)
{
    const rv_gpu_block &block = args->block;
    const rv_gpu_cells &cells = args->cells;
    size_t n_samples = (size_t)block.n_inputs * block.n_spectra * cells.average * cells.n_chans;
    rv_gpu_fault f =
        args->fft.n_points
            ? launch_fft(channelise<true>, channelise<false>,
                         divide_up(transform_count(*args), args->fft.at_once), stream, args)
            : launch(decode, blocks_for(n_samples), stream, args);
    return f ? f
             : launch(multiply_floats,
                      blocks_for(cell_count(cells) * square_count(block) * args->n_parts), stream,
                      args);
}

static rv_gpu_fault launch_gather(void *stream, const rv_gpu_gather_args *args)
{
    size_t n_cells = (size_t)args->n_integrations * args->n_chans;
    return launch(gather, blocks_for(n_cells * args->n_rows * args->row_products), stream, args);
}

static rv_gpu_fault describe(int device, char *name, size_t size, size_t *free_bytes)
{
    device_properties properties;
    size_t total_bytes;
    rv_gpu_fault f = fault(GPU(GetDeviceProperties)(&properties, device));
    if (f || (f = fault(GPU(SetDevice)(device))))
        return f;
    snprintf(name, size, "%.*s", (int)size - 1, properties.name);
    /* Threads that wait should sleep, because the readers need the cores. It is only a wish. */
    fault(GPU(SetDeviceFlags)(GPU(DeviceScheduleBlockingSync)));
    return fault(GPU(MemGetInfo)(free_bytes, &total_bytes));
}

template <GPU(MemcpyKind) KIND>
static rv_gpu_fault transfer(void *stream, void *to, const void *from, size_t bytes)
{
    return fault(GPU(MemcpyAsync)(to, from, bytes, KIND, (stream_t)stream));
}

static void add_pulsar_launchers(rv_gpu_backend &b)
{
    b.beams = [](void *stream, const rv_beam_job *job) {
        return launch(form_beams, blocks_for(beam_threads(*job)), stream, job);
    };
    b.add_rows = [](void *stream, const rv_add_job *job) {
        return launch(add_rows, job->n_sums, stream, job);
    };
    b.boxcars = [](void *stream, const rv_boxcar_job *job) {
        size_t n_peaks = (size_t)job->n_rows * rv_boxcar_cells(job->n_times, job->n_levels);
        rv_gpu_fault f =
            fault(GPU(MemsetAsync)(job->peaks, 0, n_peaks * sizeof(float), (stream_t)stream));
        return f ? f : launch(search_boxcars, job->n_rows, stream, job);
    };
    b.drifts = [](void *stream, const rv_drift_job *job) {
        return launch(match_drifts, blocks_for(drift_threads(*job)), stream, job);
    };
    b.harmonics = [](void *stream, const rv_harmonic_job *job) {
        return launch(sum_harmonics, (size_t)(2 * job->n_templates - 1) * job->n_cells, stream,
                      job);
    };
    b.fold = [](void *stream, const rv_fold_job *job) {
        return launch(fold_rows, blocks_for(fold_threads(*job)), stream, job);
    };
}

static rv_gpu_backend make_backend()
{
    rv_gpu_backend b;
    b.name = BACKEND_NAME;
    b.count = [](int *n_devices) { return fault(GPU(GetDeviceCount)(n_devices)); };
    b.describe = describe;
    b.choose = [](int device) { return fault(GPU(SetDevice)(device)); };
    b.allocate = [](void **memory, size_t bytes) { return fault(GPU(Malloc)(memory, bytes)); };
    b.release = [](void *memory) { fault(GPU(Free)(memory)); };
    b.pin = [](void *host, size_t bytes) {
        return fault(GPU(HostRegister)(host, bytes, GPU(HostRegisterPortable)));
    };
    b.unpin = [](void *host) { fault(GPU(HostUnregister)(host)); };
    b.open_stream = [](void **stream) {
        return fault(GPU(StreamCreateWithFlags)((stream_t *)stream, GPU(StreamNonBlocking)));
    };
    b.close_stream = [](void *stream) { fault(GPU(StreamDestroy)((stream_t)stream)); };
    b.wait = [](void *stream) { return fault(GPU(StreamSynchronize)((stream_t)stream)); };
    b.upload = transfer<GPU(MemcpyHostToDevice)>;
    b.download = transfer<GPU(MemcpyDeviceToHost)>;
    b.copy = transfer<GPU(MemcpyDeviceToDevice)>;
    b.zero = [](void *stream, void *to, size_t bytes) {
        return fault(GPU(MemsetAsync)(to, 0, bytes, (stream_t)stream));
    };
    b.mark_losses = [](void *stream, const rv_gpu_mark_args *args) {
        return launch(mark_losses, args->n_losses, stream, args);
    };
    b.multiply_integers = launch_integers;
    b.multiply_floats = launch_floats;
    b.add = [](void *stream, const rv_gpu_add_args *args) {
        return launch(add, blocks_for(args->count), stream, args);
    };
    b.gather = launch_gather;
    b.probe = [](void *stream, const rv_gpu_probe_args *args) {
        return launch(probe, 1, stream, args);
    };
    b.grid = [](void *stream, const rv_gpu_grid_args *args) {
        return launch(spread, args->n_pieces, stream, args);
    };
    b.fx_transform = [](void *stream, const rv_gpu_fx_args *args) {
        return launch_fft(fx_transform<true>, fx_transform<false>,
                          args->band.n_inputs * fx_pieces_each(*args), stream, args);
    };
    b.fx_multiply = [](void *stream, const rv_gpu_fx_args *args) {
        return launch(fx_multiply, blocks_for(fx_multiply_threads(args->band)), stream, args);
    };
    add_pulsar_launchers(b);
    return b;
}

const rv_gpu_backend *rv_gpu(void)
{
    static const rv_gpu_backend backend = make_backend();
    return &backend;
}
