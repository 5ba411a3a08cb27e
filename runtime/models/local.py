"""A model that needs no key: llama.cpp, served on loopback from inside this process."""

import secrets
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bactrian.models.openai_model import OpenAIModel
from bactrian.quarantine.model import ModelError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"

_EXTRA = ("gguf", "huggingface_hub", "numpy", "xllamacpp")
_CONTEXT_TOKENS = 8192
_REPLY_TOKENS = 4096
_SMALL_BYTES = 4_000_000_000  # a model of 7 billion parameters is larger, even at 4 bits
_SMOL = "HuggingFaceTB/SmolLM"
# These models sometimes repeat a line until they are stopped, and on a CPU their reasoning would take minutes.
# The second option makes SmolLM3's template add `/no_think`.
_SMOL_OPTIONS = {"max_tokens": 512, "chat_template_kwargs": {"enable_thinking": False}}
_PROMPT_CACHE_MIB = 1024
_TIMEOUT_SECONDS = 1800  # requests queue, and a CPU takes minutes to read a full context

# A server stops when its object is collected, so each is kept, with its key, until the process ends.
_servers: dict[Path, tuple[Any, str]] = {}
_lock = threading.Lock()


def local_model(spec: str = "local") -> OpenAIModel:
    """Serve `local` (a small model, for trying things out), `local:<GGUF path>` or `local:<hub name>`.

    The first use of a hub name downloads it. Calls that name one file share one server. Raises `ModelError`.
    """
    name = DEFAULT_MODEL if spec == "local" else spec.removeprefix("local:")
    if name in ("", spec):
        raise ModelError(f"`{spec}` names no local model; write local, local:<GGUF path> or local:<hub name>")
    if not all(map(find_spec, _EXTRA)):
        raise ModelError("a local model needs the extra `local`; in a clone of Bactrian, run `pip install '.[local]'`")
    from bactrian.models.weights import gguf_file

    with _lock:
        path = gguf_file(name)
        if path not in _servers:
            _servers[path] = _serve(path)
        server, key = _servers[path]
    model = OpenAIModel(
        Path(name).name,
        base_url=f"{server.listening_address}/v1",
        api_key=key,
        timeout=_TIMEOUT_SECONDS,
        retries=0,
        options={"temperature": 0, "max_tokens": _REPLY_TOKENS, **(_SMOL_OPTIONS if name.startswith(_SMOL) else {})},
    )
    model.accepts_attachments = False  # no image encoder is loaded
    model.is_small = path.stat().st_size < _SMALL_BYTES and "-of-" not in path.name  # a split model has more parts
    return model


def _serve(path: Path) -> tuple[Any, str]:
    import xllamacpp

    key = secrets.token_urlsafe()  # other users of the machine, and web pages, can reach a loopback port
    settings = xllamacpp.CommonParams()
    settings.model.path = str(path)
    settings.hostnames = ["127.0.0.1"]
    settings.port = 0
    settings.api_keys = [key]
    settings.ui = False
    settings.endpoint_slots = False
    settings.verbosity = -1
    settings.warmup = False
    settings.n_ctx = _CONTEXT_TOKENS
    settings.ctx_shift = False  # refuse a long prompt rather than drop its start
    settings.n_parallel = 1
    settings.cache_ram_mib = _PROMPT_CACHE_MIB  # keeps the planner's prefix while extractions use the one slot
    try:
        return xllamacpp.Server(settings), key
    except RuntimeError as error:
        raise ModelError(
            f"llama.cpp cannot load {path}: it is damaged, too new or too big for the memory ({error})"
        ) from error
