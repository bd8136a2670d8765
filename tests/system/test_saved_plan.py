"""What a shard opens and reads, with a saved plan and without."""

import os
import shutil
import zlib
from pathlib import Path

import inputs
import mwa
import mwax
import pytest
import shim
import vdif
from inputs import FORMS, make, result
from vdif import says

PLAN = Path("out.uvh5.plan")
SAVE, THIRD = ["--dry-run", "--save-plan"], "--shard=2/4"

# The files that the third shard of four needs, where that is not all of them.
OWN = {
    inputs.dat: {mwa.dat_name(channel=109)},
    inputs.tar: {f"{mwa.OBSID}_{mwa.OBSID + 2}_combined.tar"},
    inputs.sub: {mwax.sub_name(channel=109)},
    inputs.station: {"channel_cont_0_20220118_41581_2.hdf5"},
    inputs.compressed_station: {"channel_cont_0_20220118_41581_2.hdf5"},
    inputs.flexbuff: {f"e_Aa_1/e_Aa_1.{i:08}" for i in (3, 4, 5)},
    inputs.capture: {"b"},
    inputs.bare_capture: {"b"},
    inputs.schedule: {"t_Aa_2.vdif", "t_Bb_2.vdif"},
}
SHARED = [inputs.plain_vdif, inputs.mark6, inputs.flexbuff, inputs.capture, inputs.bare_capture]


@pytest.mark.parametrize("form", FORMS)
def test_a_shard_reads_only_its_own_part(revis, form):
    job = make(form)
    alone = shim.correlate(revis, *job, THIRD)
    expected = result(alone)
    revis("correlate", *job, *SAVE)
    assert shim.correlate(revis, *job, THIRD, "--dry-run").opened == []
    planned = shim.correlate(revis, *job, THIRD)
    assert result(planned) == expected
    assert planned.summary["notes"] == alone.summary["notes"]
    assert set(planned.opened) == OWN.get(form, set(alone.opened))
    if form in SHARED:
        total = sum(path.stat().st_size for path in Path("data").rglob("*") if path.is_file())
        assert total / 5 < sum(n for _, _, n in planned.reads) < total / 2.4


@pytest.mark.parametrize("form", [inputs.dat, inputs.tar, inputs.sub])
def test_names_spare_a_shard_all_but_the_first_file(fast_revis, form):
    job = make(form)
    first = set() if form is inputs.dat else {min(os.listdir("data"), key=lambda n: (len(n), n))}
    assert set(shim.correlate(fast_revis, *job, THIRD).opened) == OWN[form] | first


def test_a_tar_may_hold_its_channels_in_another_order(revis):
    job = make(inputs.tar)
    for second in range(4):
        inputs.write_tar(second, (110, 109) if second == 2 else (109, 110))
    whole = result(shim.correlate(revis, *job))
    assert result(shim.correlate(revis, *job, "--shard=0/1")) == whole
    inputs.write_tar(2, (109, 111))
    refusal = shim.correlate(revis, *job, "--shard=0/1", status=3).stderr
    assert "22_combined.tar: it does not hold what its name and size suggest" in refusal
    revis("correlate", *job, *SAVE)
    assert result(shim.correlate(revis, *job, "--shard=0/1")) == result(shim.correlate(revis, *job))


def test_a_sub_file_is_checked_when_it_is_read(revis):
    job = make(inputs.sub)
    inputs.write_sub(109, keys={"POPULATED": 0})
    whole, lazy = shim.correlate(revis, *job), shim.correlate(revis, *job, "--shard=0/1")
    assert says(lazy.summary, "109.sub: the recorder did not finish it")
    assert result(lazy) == result(whole)
    inputs.write_sub(109, keys={"COARSE_CHANNEL": 111})
    refusal = shim.correlate(revis, *job, THIRD, status=3).stderr
    assert "109.sub: its header does not say what its name and size suggest" in refusal
    revis("correlate", *job, *SAVE)
    assert shim.correlate(revis, *job, THIRD).summary["shard"]["band_ids"] == [110]


def test_a_plan_holds_the_indexes_of_vlbi_scans(fast_revis):
    job = make(inputs.schedule)
    fast_revis("correlate", *job, *SAVE)
    assert sorted(shim.correlate(fast_revis, *job, THIRD).opened) == sorted(OWN[inputs.schedule])


def test_among_very_many_files_only_inspect_opens_each(fast_revis):
    job = make(inputs.sub)
    model = inputs.write_sub(109)
    header, size = model.read_bytes()[: mwax.HEADER_BYTES], model.stat().st_size
    for second in range(8, 8 * 4100, 8):
        own = header.replace(b"SUBOBS_ID %d" % mwax.OBSID, b"SUBOBS_ID %d" % (mwax.OBSID + second))
        with open(f"data/{mwax.sub_name(second)}", "wb") as file:
            file.write(own.replace(b"POPULATED 1", b"POPULATED %d" % (second != 808)))
            file.truncate(size)
    assert set(shim.correlate(fast_revis, *job, "--dry-run").opened) == {mwax.sub_name(channel=62)}
    assert "808_109.sub: the recorder did not finish it" in fast_revis("inspect", "data").stderr


def test_the_data_may_move(fast_revis):
    job = make(inputs.plain_vdif)
    fast_revis("correlate", *job, *SAVE)
    os.renames("data", "new home/data")
    moved = [Path("new home/data").resolve() if word == "data" else word for word in job]
    assert shim.correlate(fast_revis, *moved, THIRD, "--dry-run").opened == []


def test_a_changed_file_is_read_again(fast_revis):
    job = make(inputs.plain_vdif)
    fast_revis("correlate", *job, *SAVE)
    vdif.save("data/Bb.vdif", *inputs.frames("Bb"), b"junk" * 5)  # of the same size
    assert set(shim.correlate(fast_revis, *job, THIRD, "--dry-run").opened) == {"Bb.vdif"}
    planned = result(shim.correlate(fast_revis, *job, THIRD))
    PLAN.unlink()
    assert planned == result(shim.correlate(fast_revis, *job, THIRD))


@pytest.mark.parametrize(
    ("form", "option"),
    [
        (inputs.plain_vdif, ["--bits=2", "--frame-channels=8"]),
        (inputs.capture, ["--reorder-window=3"]),
    ],
)
def test_options_that_shape_a_scan_have_it_made_again(fast_revis, form, option):
    job = make(form)
    fast_revis("correlate", *job, *SAVE)
    assert shim.correlate(fast_revis, *job, *option, THIRD, "--dry-run").opened


def test_saving_again_needs_no_reading_and_gives_the_same(fast_revis):
    job = make(inputs.mark6)
    fast_revis("correlate", *job, *SAVE)
    shutil.copy(PLAN, "first")
    assert shim.correlate(fast_revis, *job, *SAVE).opened == []
    assert PLAN.read_bytes() == Path("first").read_bytes()


def test_a_plan_that_cannot_be_used_is_passed_over(revis):
    job = make(inputs.plain_vdif)
    expected = result(shim.correlate(revis, *job, THIRD))
    revis("correlate", *job, *SAVE)
    good = PLAN.read_bytes()
    later = good[:11] + b"\4" + good[12:-4]
    for content, words in [
        (b"", "it is not a saved plan"),
        (good[:-20], "it is damaged"),
        (good[:90] + bytes([good[90] ^ 1]) + good[91:], "it is damaged"),
        (later + zlib.crc32(later).to_bytes(4, "little"), "another version of revis saved it"),
    ]:
        PLAN.write_bytes(content)
        run = shim.correlate(revis, *job, THIRD)
        assert says(run.summary, f"{PLAN}: {words}")
        assert result(run) == expected
