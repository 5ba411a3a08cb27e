"""Turn a Hugging Face checkpoint of the SmolLM2 or SmolLM3 family into an 8-bit GGUF file, one tensor at a time."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from bactrian.quarantine.model import ModelError

DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")

_STORAGE = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_Q8_BLOCK = 32
_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
_SMOLLM3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
# llama.cpp does not read the rules for splitting text from the file: it knows each set by a name.
_SPLITTERS = {("Digits", "ByteLevel"): "smollm", (_SMOLLM3_WORDS, "ByteLevel"): "smaug-bpe"}
# These tags mark the replies for training, and are not Jinja.
_TRAINING_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")


@dataclass(frozen=True, slots=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str
    file: Path
    offset: int

    @property
    def target(self) -> gguf.GGMLQuantizationType:
        blocks = len(self.shape) == 2 and self.shape[1] % _Q8_BLOCK == 0
        return gguf.GGMLQuantizationType.Q8_0 if blocks else gguf.GGMLQuantizationType.F32

    def load(self) -> NDArray[np.float32]:
        stored = np.fromfile(self.file, _STORAGE[self.dtype], math.prod(self.shape), offset=self.offset)
        if self.dtype == "BF16":  # the upper half of a float32
            return np.left_shift(stored, 16, dtype=np.uint32).view(np.float32).reshape(self.shape)
        return stored.astype(np.float32).reshape(self.shape)


def check_supported(folder: Path) -> None:
    """Refuse what would convert wrongly. Reads no weights, so it can run before they are downloaded."""
    config = _json(folder / "config.json")
    if config.get("model_type") not in _ARCHITECTURES:
        raise _unsupported(f"the architecture `{config.get('model_type')}`")
    if config.get("rope_scaling") or (config.get("rope_parameters") or {}).get("rope_type", "default") != "default":
        raise _unsupported("a model with scaled rotary embeddings")
    # llama.cpp does not read this list either: it leaves positions out of every fourth layer.
    rotated = config.get("no_rope_layers") or []
    if any(bool(is_rotated) != bool(layer % 4) for layer, is_rotated in enumerate(rotated, 1)):
        raise _unsupported("a model whose layers without rotary embeddings are not every fourth")
    _splitter(_json(folder / "tokenizer.json"))
    _chat_template(folder)


def convert(folder: Path, destination: Path, track: Callable[[Sequence[Tensor]], Iterable[Tensor]] = iter) -> None:
    """Write the model in `folder` to `destination`. `track` wraps the slow loop, to show progress."""
    check_supported(folder)
    config = _json(folder / "config.json")
    writer = gguf.GGUFWriter(destination, config["model_type"])
    try:
        config.setdefault("num_key_value_heads", config["num_attention_heads"])
        tensors = [tensor for shard in _shards(folder) for tensor in _tensors(shard)]
        _describe_network(writer, config)
        _describe_tokeniser(writer, folder, config)
        _describe_tensors(writer, tensors, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in track(tensors):
            writer.write_tensor_data(gguf.quantize(_in_llama_layout(tensor, config), tensor.target))
    except (LookupError, TypeError, ValueError) as error:
        raise ModelError(f"the model in {folder} is damaged or incomplete: {error!r}") from error
    finally:
        writer.close()


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base((config.get("rope_parameters") or config)["rope_theta"])


def _describe_tokeniser(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokeniser = _json(folder / "tokenizer.json")
    tokens = [(f"[PAD{number}]", gguf.TokenType.UNUSED) for number in range(config["vocab_size"])]
    for text, number in tokeniser["model"]["vocab"].items():
        tokens[number] = text, gguf.TokenType.NORMAL
    for added in tokeniser["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    merges, end = tokeniser["model"]["merges"], config["eos_token_id"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(tokeniser))
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(end[-1] if isinstance(end, list) else end)
    writer.add_add_bos_token(False)
    writer.add_chat_template(_chat_template(folder))


def _splitter(tokeniser: dict[str, Any]) -> str:
    steps = (tokeniser.get("pre_tokenizer") or {}).get("pretokenizers", [])
    rules = tuple(step.get("pattern", {}).get("Regex") or step.get("type") for step in steps)
    if rules not in _SPLITTERS:
        raise _unsupported("a tokeniser other than SmolLM2's or SmolLM3's")
    return _SPLITTERS[rules]


def _describe_tensors(writer: gguf.GGUFWriter, tensors: Sequence[Tensor], config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(_ARCHITECTURES[config["model_type"]], config["num_hidden_layers"])
    for tensor in tensors:
        name = names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise _unsupported(f"the tensor `{tensor.name}`")
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, tensor.target))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=tensor.target)


def _in_llama_layout(tensor: Tensor, config: dict[str, Any]) -> NDArray[np.float32]:
    """Hugging Face rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    values = tensor.load()
    for projection, heads in ((".q_proj.", "num_attention_heads"), (".k_proj.", "num_key_value_heads")):
        if projection in tensor.name:
            halves = values.reshape(config[heads], 2, -1, *tensor.shape[1:])
            return halves.swapaxes(1, 2).reshape(tensor.shape)
    return values


def _shards(folder: Path) -> list[Path]:
    index = folder / "model.safetensors.index.json"
    names = sorted(set(_json(index)["weight_map"].values())) if index.exists() else ["model.safetensors"]
    for name in names:
        if Path(name).name != name or not (folder / name).is_file():
            raise ModelError(f"the model in {folder} has no file `{name}`")
    return [folder / name for name in names]


def _tensors(shard: Path) -> Iterator[Tensor]:
    """A safetensors file is the length of a JSON header, the header, then the data."""
    with shard.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if length > shard.stat().st_size:
            raise ModelError(f"{shard} is not a safetensors file")
        header = json.loads(stream.read(length))
    for name, entry in header.items():
        if name == "__metadata__" or name.endswith(".inv_freq"):
            continue
        if entry["dtype"] not in _STORAGE:
            raise _unsupported(f"weights stored as {entry['dtype']}")
        yield Tensor(name, tuple(entry["shape"]), entry["dtype"], shard, 8 + length + entry["data_offsets"][0])


def _chat_template(folder: Path) -> str:
    file = folder / "chat_template.jinja"
    template = (
        file.read_text("utf-8") if file.exists() else _json(folder / "tokenizer_config.json").get("chat_template")
    )
    if not isinstance(template, str):
        raise ModelError("the model has no chat template; choose its instruction-tuned variant")
    return _TRAINING_TAG.sub(lambda tag: f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}", template)


def _json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ModelError(f"cannot read the model's `{file.name}`: {error}") from error


def _unsupported(what: str) -> ModelError:
    return ModelError(f"cannot convert {what}; name a GGUF file or a repository of them, as in local:owner/model-GGUF")
