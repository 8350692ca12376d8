"""Where a workflow installs evalkit from. It is on no index, so its bare name would fetch someone else's."""

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from evalkit.core.errors import EvalkitError
from evalkit.results.repository import REMOTE, GitError, Repository, without_logins

_CURE = (
    "Pass --source with what pip should install: git+https://HOST/OWNER/evalkit.git@COMMIT, "
    "a wheel's URL, or the path of a wheel or a copy in this repository."
)
_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz")
_SCP_STYLE = r"[\w.-]+@([\w.-]+):(?!//)/?(.+)"


def install_source(given: str | None, root: Path) -> tuple[str, list[str]]:
    """What to hand to pip from the repository's root, and anything that the user should know about it."""
    source = (_installed_from() if given is None else given).strip()
    if named := re.fullmatch(r"([\w.-]+(?:\[[\w, -]*\])?)\s*@\s*([\w+]+://.*)", source):  # as for extras
        url, notes = _from_url(named[2])
        return f"{named[1]} @ {url}", notes
    if scp := re.fullmatch(_SCP_STYLE, source):  # a runner has no key for ssh
        source = f"https://{scp[1]}/{scp[2]}"
    return _from_url(source) if "://" in source else _from_path(source, root)


def _from_url(source: str) -> tuple[str, list[str]]:
    # A query is how a signed link carries its token. The fragment is pip's: a hash, or a subdirectory.
    public = re.sub(r"\?[^#]*", "", without_logins(source))
    parts = re.fullmatch(r"([\w+]+)://([\w.-]*(?::\d+)?)(/[^\s#]*)(#\S*)?", public)
    if parts is None:  # the message must not repeat what may hold a password
        raise EvalkitError(f"the source is not a URL that pip can use. {_CURE}")
    scheme = parts[1]
    if "+" not in scheme and scheme != "file" and not parts[3].endswith(_ARCHIVES):
        public = f"git+{public}"
    if scheme.endswith("ssh"):
        return public.replace("://", "://git@", 1), ["The runner needs an ssh key to install evalkit."]
    if scheme.endswith("file"):
        return public, [f"Only a runner that has {parts[3]} can install evalkit from it."]
    private = (
        "The credentials in evalkit's URL were left out. If it needs them, put a secret in EVALKIT_SOURCE."
    )
    return public, [] if public.endswith(source) else [private]


def _from_path(source: str, root: Path) -> tuple[str, list[str]]:
    path = Path(source)
    if not source or not (path.is_file() or (path / "pyproject.toml").is_file()):
        raise EvalkitError(
            f"the source is no URL, wheel or package folder, and evalkit is on no index. {_CURE}"
        )
    if path.resolve().is_relative_to(root):
        return f"./{path.resolve().relative_to(root).as_posix()}", []
    return str(path.resolve()), [f"Only a runner that has {path.resolve()} can install evalkit from it."]


def _installed_from() -> str:
    """The remote URL and commit of this copy, from the record that pip keeps of a direct install."""
    try:
        origin = json.loads(metadata.distribution("evalkit-ci").read_text("direct_url.json") or "{}")
        url, commit = origin["url"], origin.get("vcs_info", {}).get("commit_id")
        subdirectory = origin.get("subdirectory")
        if url.startswith("file:"):
            url, commit, subdirectory = _remote_of(
                Path(url2pathname(urlsplit(url).path)), commit, subdirectory
            )
    except (metadata.PackageNotFoundError, LookupError, GitError):
        raise EvalkitError(f"this copy of evalkit was not installed from a remote URL. {_CURE}") from None
    return "".join(
        [url, f"@{commit}" if commit else "", f"#subdirectory={subdirectory}" if subdirectory else ""]
    )


def _remote_of(folder: Path, commit: str | None, subdirectory: str | None) -> tuple[str, str, str | None]:
    """Follow an install from a local clone to that clone's remote."""
    clone = Repository.around(folder) if folder.is_dir() else None
    if clone is None:
        raise LookupError(folder)
    # A copy that merely lies inside another project's repository is not at that one's remote.
    inside = clone.relative(folder / (subdirectory or ""))
    clone.git("ls-files", "--error-unmatch", inside / "pyproject.toml")
    url = clone.git("config", f"remote.{REMOTE}.url")
    if url.startswith("file:") or not ("://" in url or re.fullmatch(_SCP_STYLE, url)):
        raise LookupError(url)
    return url, commit or clone.git("rev-parse", "HEAD"), inside.as_posix() if inside.parts else None
