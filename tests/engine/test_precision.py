import pytest

from caveat.engine.precision import int8_wanted
from caveat.errors import DeviceError


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [("avx2 avx512f avx512_vnni", True), ("avx2 avx_vnni", True), ("avx2 avx512f", False), (None, False)],
)
def test_only_a_cpu_known_to_have_vnni_computes_in_8_bits(tmp_path, monkeypatch, flags, wanted):
    monkeypatch.delenv("CAVEAT_PRECISION", raising=False)
    if flags:
        (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nflags\t\t: fpu {flags}\n")
    assert int8_wanted(tmp_path / "cpuinfo") is wanted


def test_an_unknown_precision_is_refused(monkeypatch):
    monkeypatch.setenv("CAVEAT_PRECISION", "fp16")
    with pytest.raises(DeviceError, match='auto or float32, not "fp16"'):
        int8_wanted()
