"""Stand-ins for NVIDIA's libraries, so that ONNX Runtime's real CUDA provider loads where there is no GPU.

Memory is the host's, copies work, and every other call succeeds and does nothing. The provider then tells
its kernels, places a graph's nodes and binds buffers as it would on a GPU, and computes nothing.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import onnxruntime

from tests.needs import missing

_WORKING = {
    "cudaMalloc": "(void **p, long n) { *p = calloc(1, n); return 0; }",
    "cudaMallocHost": "(void **p, long n) { *p = calloc(1, n); return 0; }",
    "cudaMemcpy": "(void *to, void *from, long n) { memmove(to, from, n); return 0; }",
    "cudaMemcpyAsync": "(void *to, void *from, long n) { memmove(to, from, n); return 0; }",
    "cudaGetDeviceCount": "(int *n) { *n = 1; return 0; }",
    "cudaGetDevice": "(int *n) { *n = 0; return 0; }",
}


def build(folder, program):
    """Returns a function that runs Python code in a process which finds these libraries first."""
    providers = sorted(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime_providers_[ct]*.so"))
    if not providers:
        missing("this platform's ONNX Runtime has no CUDA provider for Linux")
    listing = subprocess.check_output([program("readelf"), "-W", "-d", "--dyn-syms", *providers], text=True)
    names = set(re.findall(r" UND ((?:cu|__cuda|create|get[A-Z])\w*)", listing))
    source = "".join(f"long {name}{_WORKING.get(name, '() { return 0; }')}\n" for name in sorted(names))
    (folder / "hollow.c").write_text("#include <stdlib.h>\n#include <string.h>\n" + source)
    subprocess.run([program("cc"), "-c", "-fPIC", "hollow.c"], cwd=folder, check=True)
    for library in set(re.findall(r"Shared library: \[(lib(?:cu|nv)[\w.]+)\]", listing)):
        linking = ["-shared", "hollow.o", "-o", library, f"-Wl,-soname,{library},--default-symver"]
        subprocess.run([program("cc"), *linking], cwd=folder, check=True)

    def python(code, *arguments):
        command = [sys.executable, "-c", code, *map(str, arguments)]
        environment = os.environ | {"LD_LIBRARY_PATH": str(folder)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done

    return python
