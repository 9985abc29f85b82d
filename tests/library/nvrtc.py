"""NVIDIA's compiler, which comes with PyTorch's wheel and needs no GPU."""

from cuda.bindings import nvrtc


def assert_compiles(text):
    for architecture in ("sm_80", "sm_90"):
        _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], [])
        options = [f"--gpu-architecture={architecture}".encode(), b"--fmad=false"]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
