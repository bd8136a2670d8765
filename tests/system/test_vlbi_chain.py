"""Seeded mixtures of stations against the FX chain in NumPy."""

import h5py
import numpy as np
import pytest
import vdif
from visibilities import read_uvh5

import vlbi
from vlbi import Channel, Site

WIDTH_HZ = 256000.0
BANDS_HZ = [2200.49e6, 8400.75e6]
KINDS = [(s, lower) for s in ("real", "complex", "complexDSB") for lower in (False, True)]


def random_site(random, code, kind, pols="RL", n_frames=48):
    sampling, is_lower = kind
    n_chans = int(random.choice([1, 2, 4, 16]))
    threads = tuple(int(t) for t in random.choice(9, max(4 // n_chans, 1), replace=False))
    places = random.permutation(len(threads) * n_chans)
    channels = [
        Channel(hz, pol, is_lower, threads[place // n_chans], int(place % n_chans))
        for (hz, pol), place in zip([(f, p) for f in BANDS_HZ for p in pols], places, strict=False)
    ]
    is_real = sampling == "real"
    recording = vdif.Station(
        bits=int(random.choice([1, 2, 2, 4, 8])),
        is_complex=not is_real,
        n_chans=n_chans,
        frame_samples=512 * (1 + is_real),
        rate=int(WIDTH_HZ) * (1 + is_real),
        threads=threads,
        n_frames=n_frames,
        first_frame=int(random.integers(-14, -6)),
        code=code,
        edv=0,
        seed=int(random.integers(1000)),
    )
    return Site(
        code,
        channels,
        WIDTH_HZ,
        sampling,
        delay_us=(random.uniform(0, 21000), random.uniform(-1.5, 1.5), random.uniform(-5e-5, 5e-5)),
        clock=(random.uniform(-1e-4, 1e-4), random.uniform(-5e-5, 5e-5) * random.choice([1, 1e-7])),
        tones_hz=(int(random.choice([5000, 16000, 50000])), int(random.choice([0, 10, 1234]))),
        recording=recording,
    )


def write_job(sites, random=None):
    """Loses some frames if given `random`."""
    for site in sites:
        frames = site.recording.frames()
        for index, thread in list(frames):
            if random and 2 < index < site.recording.n_frames - 3 and random.random() < 0.05:
                site.recording.lose(index, thread)
                del frames[index, thread]
        site.recording.write(f"t_{site.code}.vdif", frames)
    files = [f"t_{site.code}.vdif" for site in sites]
    return ["--vex", vlbi.write_vex("t.vex", sites), "--im", vlbi.write_im("t.im", sites), *files]


def mixture(seed, **options):
    random = np.random.default_rng(seed)
    codes = ["Aa", "Bb", "Cc"]
    sites = [
        random_site(random, c, KINDS[(seed + 2 * i + i // 2) % 6], **options)
        for i, c in enumerate(codes)
    ]
    return sites, write_job(sites, random if seed % 2 else None)


def check_tones(sites, nchan, spectra, n_times):
    for site in sites:
        rows = vlbi.read_pcal(f"PCAL_58120_000000_{site.code.upper()}")[1]
        rate, (spacing_hz, base_hz) = site.recording.rate, site.tones_hz
        for band, channel in enumerate(site.channels):
            _, valid, x, indices = vlbi.transform(site, channel, nchan, n_times * spectra)
            tones_hz = base_hz + spacing_hz * (channel.lowest_hz // spacing_hz + np.arange(-1, 60))
            tones_hz = tones_hz[abs(tones_hz - channel.lowest_hz - WIDTH_HZ / 2) < WIDTH_HZ / 2]
            tones_hz = tones_hz[::-1] if channel.is_lower else tones_hz
            for time in range(n_times):
                part = slice(time * spectra, (time + 1) * spectra)
                turns = np.outer(tones_hz - site.zero_hz(channel), indices[part].ravel() / rate)
                want = (
                    np.exp(-2j * np.pi * turns) @ x[part].ravel() / valid[part].sum() / x.shape[1]
                )
                _, mhz, pols, values = rows[time]
                used = mhz[band] > 0
                np.testing.assert_allclose(1e6 * mhz[band, used], tones_hz, rtol=1e-13)
                assert set(pols[band, used]) == {channel.pol}
                np.testing.assert_allclose(values[band, used], want.conj(), atol=1e-5 * x.std())


@pytest.mark.parametrize(
    ("seed", "nchan"), list(enumerate([64, 128, 256, 32, 100, 1024, 25, 8, 512, 64]))
)
def test_mixed_stations_give_the_references_sums_and_tones(revis, seed, nchan):
    sites, job = mixture(seed)
    average, spectra = [1, 1, 4][seed % 3], 6000 // nchan
    options = [f"--nchan={nchan}", f"--spectra={spectra}", f"--average={average}", "--pcal"]
    summary = revis.correlate(*job, *options, "--raw", "-o", "out.uvh5")
    vlbi.check_sums("out.uvh5", sites, BANDS_HZ, nchan, spectra, average=average)
    check_tones(sites, nchan, spectra, 2)
    assert (summary["losses"]["lost_samples"] > 0) == bool(seed % 2)


def test_plain_c_does_too(fast_revis):
    sites, job = mixture(3)
    fast_revis.correlate(*job, "--nchan=64", "--spectra=100", "--raw", "--kernel=c", "-o", "o.uvh5")
    vlbi.check_sums("o.uvh5", sites, BANDS_HZ, 64, 100)


def test_a_start_between_samples(revis):
    sites, job = mixture(1)
    start = ["--start", "2018-01-02T00:00:00.0123456789", "--duration", "25ms"]
    revis.correlate(*job, *start, "--nchan=64", "-t", "12.5ms", "--raw", "-o", "out.uvh5")
    out = vlbi.check_sums("out.uvh5", sites, BANDS_HZ, 64, 50, start_s=0.0123456789)
    assert len(out.values) == 2


def test_one_polarisation_and_a_station_that_lacks_a_band(revis):
    sites, _ = mixture(0, pols="R")
    del sites[1].channels[0]
    revis.correlate(*write_job(sites), "--nchan=64", "--spectra=200", "--raw", "-o", "out.uvh5")
    out = vlbi.check_sums("out.uvh5", sites, BANDS_HZ, 64, 200)
    assert out.values.shape[3] == 1
    assert out.flags[0, 1, :64].all()


def test_threads_and_memory_change_no_bit(fast_revis):
    sites, job = mixture(5, n_frames=400)
    results = []
    for options in (["-j1"], ["-j5"], ["-j3", "--memory=90MiB"]):
        job += ["--overwrite"]
        summary = fast_revis.correlate(
            *job,
            "--nchan=8",
            "-t",
            "0.3s",
            "--pcal",
            "--raw",
            "--precision=double",
            "-o",
            "out.uvh5",
            *options,
        )
        assert summary["n_work_units"] >= 9
        with h5py.File("out.uvh5") as file, open("PCAL_58120_000000_BB") as tones:
            results.append((file["Data/visdata"][:].tobytes(), tones.read()))
    assert results[0] == results[1] == results[2]
    vlbi.check_sums("out.uvh5", sites, BANDS_HZ, 8, 9600)


@pytest.mark.parametrize(
    ("bits", "steps"), [((1, 2), (1, 0.6)), ((2, 2), (0.5, 1.6)), ((4, 8), (0.9, 0.05))]
)
def test_the_quantisation_correction_gives_the_true_coefficient(fast_revis, bits, steps):
    """`steps` lie between the samplers' thresholds, in units of the rms."""
    random, sites = np.random.default_rng(bits), []
    common = random.normal(size=1 << 21)
    for code, depth, step in zip(("Aa", "Bb"), bits, steps, strict=True):
        station = vdif.Station(depth, False, 1, 4096, 1 << 22, (0,), 512, code=code, edv=0)
        x = np.sqrt(0.2) * common + np.sqrt(0.8) * random.normal(size=common.size)
        codes = np.floor(x / step + (0.5 if depth == 4 else 0)) + (1 << depth - 1)
        station.codes = codes.clip(0, (1 << depth) - 1).astype("u1").reshape(1, -1, 1, 1)
        sites.append(Site(code, [Channel(1e9)], float(1 << 21), recording=station))
    fast_revis.correlate(*write_job(sites), "--nchan=64", "-o", "out.uvh5")
    means = read_uvh5("out.uvh5").values[0, :, :, 0].mean(1)
    assert means[1] == pytest.approx(0.2, abs=0.003)
    np.testing.assert_allclose(means[[0, 2]], 1, rtol=1e-6)
