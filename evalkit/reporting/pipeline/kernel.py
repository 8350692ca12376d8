"""The kernel that runs a report: this very Python, with none of the user's secrets or start-up files."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

# Only what Python and matplotlib need to start. Any other variable may hold a key.
_INHERITED = re.compile(
    r"PATH|HOME|LANG|LC_\w+|TZ|TMPDIR|TE?MP|VIRTUAL_ENV|CONDA_PREFIX|MPLCONFIGDIR|XDG_(CACHE|CONFIG)_HOME"
    r"|PYTHON(PATH|HOME|UTF8|USERBASE|NOUSERSITE|PYCACHEPREFIX|DONTWRITEBYTECODE)|(DY)?LD_LIBRARY_PATH"
    r"|SYSTEMROOT|WINDIR|USERPROFILE|(LOCAL)?APPDATA"
)
_LONGEST_SOCKET_PATH = 100
# Most of a report's time goes on imports, in which frequent collections find nothing.
_LAUNCH = "import gc; gc.set_threshold(50_000); import ipykernel.kernelapp as app; app.launch_new_instance()"


def log_path(folder: Path) -> Path:
    """Where the kernel's own chatter goes, away from the command's output."""
    return folder / "kernel.log"


def manager_class(folder: Path, variables: Mapping[str, str]) -> type[AsyncKernelManager]:
    """A kernel manager for papermill, which takes a class and builds the instance itself.

    Args:
        folder: A private scratch folder.
        variables: Added to the kernel's environment.
    """
    environment = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    # Idle BLAS threads spin while numpy loads, and no report has work for them.
    environment |= {"IPYTHONDIR": str(folder / "ipython"), "OPENBLAS_NUM_THREADS": "1", **variables}

    class Manager(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options, **_transport(folder))

        @property
        def kernel_spec(self) -> KernelSpec:
            return KernelSpec(
                argv=[sys.executable, "-P", "-c", _LAUNCH, "-f", "{connection_file}"],
                language="python",
                metadata={"supported_encryption": ["curve"]},
            )

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            with log_path(folder).open("wb") as log:
                await super().start_kernel(**options, env=environment, stdout=log, stderr=log)

    return Manager


def _transport(folder: Path) -> dict[str, str]:
    """Socket files where they work, since parallel kernels race for TCP ports."""
    stem = folder / "k"
    if os.name == "posix" and len(bytes(stem)) < _LONGEST_SOCKET_PATH:
        return {"transport": "ipc", "ip": str(stem)}
    return {"transport_encryption": "required"}
