"""Find, or fetch and cache, the GGUF file that a name stands for."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import huggingface_hub as hub
import platformdirs
from rich.console import Console
from rich.progress import track

from bactrian.models.convert import DESCRIPTION_FILES, check_supported, convert
from bactrian.quarantine.model import ModelError

_CACHE_FORMAT = "v1"
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<variant>[\w.-]+))?", re.ASCII)
_PREFERRED_VARIANTS = ("q4_k_m", "q8_0")


def gguf_file(name: str) -> Path:
    """`name` is the path of a GGUF file, or a hub repository as `owner/model` or `owner/model:variant`."""
    path = Path(name).expanduser()
    if path.is_file():
        with path.open("rb") as stream:
            if stream.read(4) != b"GGUF":
                raise ModelError(f"{path} is not a GGUF file")
        return path.resolve()
    match = _HUB_NAME.fullmatch(name)
    if match is None or match["repository"].lower().endswith(".gguf"):
        raise ModelError(f"`{name}` is neither a GGUF file that exists nor a hub name such as owner/model")
    cache = Path(os.environ.get("BACTRIAN_CACHE_DIR") or platformdirs.user_cache_path("bactrian"))
    cached = cache / "models" / _CACHE_FORMAT / f"{quote(name, safe='')}.gguf"
    if not cached.exists():
        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            # Built aside and renamed, so that an interrupted or concurrent first use never leaves half a model.
            with TemporaryDirectory(dir=cached.parent, prefix="partial-") as scratch:
                _fetch(match["repository"], match["variant"], Path(scratch)).replace(cached)
        except ModelError:
            raise
        except Exception as error:  # the hub's client lets its HTTP library's errors through
            raise ModelError(f"cannot fetch `{name}` into {cached.parent}: {error}") from error
    return cached


def _fetch(repository: str, variant: str | None, scratch: Path) -> Path:
    console = Console(stderr=True, markup=False, highlight=False)
    files = hub.list_repo_files(repository)
    ready_made = [file for file in files if file.endswith(".gguf") and "mmproj" not in file]
    if ready_made or variant:
        chosen = choose_variant(ready_made, variant)
        console.print(f"Downloading {chosen} from {repository} (first use only)")
        return Path(hub.hf_hub_download(repository, chosen, local_dir=scratch))

    shards = [file for file in files if re.fullmatch(r"model[\w-]*\.safetensors(\.index\.json)?", file)]
    if not shards or "config.json" not in files:
        raise ModelError(f"`{repository}` holds neither a GGUF file nor a model in safetensors")
    console.print(f"Downloading {repository} (first use only)")
    folder = Path(hub.snapshot_download(repository, allow_patterns=list(DESCRIPTION_FILES)))
    check_supported(folder)
    for shard in shards:
        hub.hf_hub_download(repository, shard, revision=folder.name)
    converted = scratch / "model.gguf"
    convert(folder, converted, lambda tensors: track(tensors, "Converting to 8 bits", console=console))
    return converted


def choose_variant(files: Sequence[str], variant: str | None) -> str:
    """Pick one of a repository's GGUF files: the one that `variant` names, or a usual quantisation."""
    for wanted in (variant.lower(),) if variant else (*_PREFERRED_VARIANTS, ""):
        ending = wanted.removesuffix(".gguf") + ".gguf"
        matches = [file for file in files if file.lower().endswith(ending) and not re.search(r"-of-\d+\.gguf$", file)]
        if len(matches) == 1:
            return matches[0]
    raise ModelError(
        f"cannot choose among the repository's GGUF files ({', '.join(files) or 'it has none'}); add the end of "
        "one's name, as in local:owner/model:Q4_K_M, or download a split model and give the path of its first part"
    )
