"""What the stages of one training run share: the seed, the device and the checkpoints."""

import hashlib
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch

from caveat.errors import CaveatError, DeviceError
from caveat.files.writing import replacing
from caveat.job import Job
from caveat.progress import say

SECONDS_BETWEEN_CHECKPOINTS = 10


@dataclass
class Run:
    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    folder: Path | None = None
    """For checkpoints and caches. With none, nothing is saved."""
    quiet: bool = False
    _saved_at: float = field(default_factory=time.monotonic, init=False)

    @classmethod
    def start(cls, job: Job, fingerprint: bytes | str) -> Self:
        """`fingerprint` stands for the data, so that a run never resumes on other data or other options."""
        device, folder = choose_device(job.device), job.checkpoints
        data = fingerprint.encode() if isinstance(fingerprint, str) else fingerprint
        identity, marker = hashlib.sha256(job.origin.command.encode() + data).hexdigest(), folder / "identity"
        if job.resume and marker.exists():
            if marker.read_text() != identity:
                raise CaveatError(
                    "cannot resume: the data or the options differ from the interrupted run's; "
                    "repeat its command, or leave --resume out to start again"
                )
            say("resuming the interrupted run")
        else:
            if job.resume:
                say("there is no interrupted run to resume: starting from the beginning")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            with replacing(marker) as file:
                file.write(identity.encode())
        say(f"training on {device.type}")
        run = cls(job.origin.seed, device, folder)
        run.reseed("start")
        return run

    def reseed(self, *moment: object) -> None:
        """Seed torch for one moment of the run, so that a resumed run draws what an unbroken one would."""
        torch.manual_seed(int.from_bytes(hashlib.sha256(repr((self.seed, moment)).encode()).digest()[:7]))

    def has_bfloat16(self, on_cpu: bool = False) -> bool:
        if self.device.type == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return on_cpu and bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def mixed_precision(self, on_cpu: bool = False) -> torch.autocast:
        """bfloat16 where the hardware has it. It has float32's range, so gradients need no scaling."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.has_bfloat16(on_cpu))

    def checkpoint_due(self) -> bool:
        return time.monotonic() - self._saved_at > SECONDS_BETWEEN_CHECKPOINTS

    def save(self, stage: str, state: dict[str, Any]) -> None:
        if self.folder is not None:
            with replacing(self.folder / f"{stage}.pt") as file:
                torch.save(state, file)
        self._saved_at = time.monotonic()

    def load(self, stage: str) -> dict[str, Any] | None:
        if self.folder is None or not (path := self.folder / f"{stage}.pt").exists():
            return None
        state: dict[str, Any] = torch.load(path, map_location=self.device, weights_only=True)
        return state


def choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        reason = "no GPU answers" if torch.version.cuda else "this build of torch is for the CPU alone"
        raise DeviceError(f"CUDA is not available: {reason}")
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")
