"""Conversion and caching, on a tiny made-up checkpoint and a stand-in for the hub."""

import json
from types import SimpleNamespace

import pytest

from bactrian.quarantine import ModelError

pytestmark = pytest.mark.integration

CONFIG = {
    "model_type": "llama",
    "vocab_size": 4,
    "max_position_embeddings": 64,
    "num_hidden_layers": 1,
    "hidden_size": 32,
    "intermediate_size": 32,
    "rms_norm_eps": 1e-5,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "rope_theta": 10000,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
TOKENISER = {
    "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
    "added_tokens": [{"id": 0, "content": "<|end|>", "special": True}],
    "model": {"vocab": {"b": 2, "a": 1}, "merges": [["a", "b"]]},
}


def write_shard(file, name, dtype, values):
    header = json.dumps({name: {"dtype": dtype, "shape": values.shape, "data_offsets": [0, values.nbytes]}}).encode()
    file.write_bytes(len(header).to_bytes(8, "little") + header + values.tobytes())


@pytest.fixture
def weights():
    from bactrian.models import weights

    return weights


@pytest.fixture
def hub(weights, tmp_path, monkeypatch):
    import numpy as np

    folder = tmp_path / "checkpoint"
    folder.mkdir()
    shards = {
        "model.layers.0.self_attn.k_proj.weight": "model-1.safetensors",
        "model.norm.weight": "model-2.safetensors",
    }
    for name, content in {
        "config.json": CONFIG,
        "tokenizer.json": TOKENISER,
        "tokenizer_config.json": {"chat_template": "{{ messages }}"},
        "model.safetensors.index.json": {"weight_map": shards},
    }.items():
        (folder / name).write_text(json.dumps(content))
    rows = np.arange(8, dtype="<f4").repeat(32).reshape(8, 32)
    key, norm = shards
    write_shard(folder / shards[key], key, "BF16", (rows.view("<u4") >> 16).astype("<u2"))
    write_shard(folder / shards[norm], norm, "F16", np.full(32, 0.5, "<f2"))

    downloads = []
    fake = SimpleNamespace(
        folder=folder,
        downloads=downloads,
        list_repo_files=lambda repository: [file.name for file in folder.iterdir()],
        snapshot_download=lambda repository, **options: folder,
        hf_hub_download=lambda repository, file, **options: downloads.append(file) or folder / file,
    )
    monkeypatch.setattr(weights, "hub", fake)
    monkeypatch.setenv("BACTRIAN_CACHE_DIR", str(tmp_path / "cache"))
    return fake


def test_a_sharded_checkpoint_is_converted_once(weights, hub):
    import gguf

    path = weights.gguf_file("owner/model")
    model = gguf.GGUFReader(path)
    tensors = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in model.tensors}
    assert tensors["blk.0.attn_k.weight"][:, 0].round().tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    assert tensors["output_norm.weight"].tolist() == [0.5] * 32
    assert model.fields["tokenizer.ggml.tokens"].contents() == ["<|end|>", "a", "b", "[PAD3]"]
    hub.downloads.clear()
    assert (weights.gguf_file("owner/model"), hub.downloads) == (path, [])


def test_smollm3_keeps_its_architecture_and_tokeniser_and_loses_the_training_tags(weights, hub):
    import gguf

    from bactrian.models.convert import _SMOLLM3_WORDS

    steps = [{"type": "Split", "pattern": {"Regex": _SMOLLM3_WORDS}}, {"type": "ByteLevel"}]
    for name, content in {
        "config.json": json.dumps({**CONFIG, "model_type": "smollm3", "no_rope_layers": [1, 1, 1, 0, 1]}),
        "tokenizer.json": json.dumps({**TOKENISER, "pre_tokenizer": {"pretokenizers": steps}}),
        "chat_template.jinja": "{% generation %}{{ reply }}{%- endgeneration -%}{{ add_generation_prompt }}",
    }.items():
        (hub.folder / name).write_text(content)
    fields = {name: each.contents() for name, each in gguf.GGUFReader(weights.gguf_file("owner/model")).fields.items()}
    assert (fields["general.architecture"], fields["smollm3.block_count"]) == ("smollm3", 1)
    assert fields["tokenizer.ggml.pre"] == "smaug-bpe"
    assert fields["tokenizer.chat_template"] == "{% if true %}{{ reply }}{%- endif -%}{{ add_generation_prompt }}"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {**CONFIG, "model_type": "smollm3", "no_rope_layers": [1, 0]}, "not every fourth"),
        ("tokenizer.json", {"pre_tokenizer": {"pretokenizers": [{"pattern": {"Regex": "."}}]}}, "tokeniser"),
        ("config.json", {**CONFIG, "model_type": "mamba"}, "architecture `mamba`"),
        ("config.json", {**CONFIG, "rope_scaling": {"factor": 8}}, "scaled rotary"),
        ("tokenizer.json", {**TOKENISER, "pre_tokenizer": None}, "tokeniser"),
        ("tokenizer_config.json", {}, "no chat template"),
    ],
)
def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(weights, hub, file, content, message):
    (hub.folder / file).write_text(json.dumps(content))
    with pytest.raises(ModelError, match=message):
        weights.gguf_file("owner/model")
    assert hub.downloads == []


def test_a_failed_conversion_leaves_nothing_in_the_cache(weights, hub, tmp_path):
    shard = hub.folder / "model-2.safetensors"
    shard.write_bytes(shard.read_bytes()[:-10])
    with pytest.raises(ModelError, match="damaged or incomplete"):
        weights.gguf_file("owner/model")
    assert list((tmp_path / "cache/models/v1").iterdir()) == []


def test_a_ready_made_file_is_taken_as_it_is(weights, hub):
    for variant in ("Q4_K_M", "Q8_0"):
        (hub.folder / f"m-{variant}.gguf").write_text(variant)
    assert weights.gguf_file("owner/model").read_text() == "Q4_K_M"
    assert weights.gguf_file("owner/model:q8_0").read_text() == "Q8_0"
    with pytest.raises(ModelError, match="cannot choose"):
        weights.gguf_file("owner/model:Q2_K")


def test_a_path_must_be_a_gguf_file(weights, hub):
    with pytest.raises(ModelError, match="not a GGUF file"):
        weights.gguf_file(str(hub.folder / "config.json"))
    with pytest.raises(ModelError, match="neither a GGUF file that exists"):
        weights.gguf_file("models/missing.gguf")
