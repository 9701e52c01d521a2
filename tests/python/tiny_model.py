"""Write SmolLM2-135M-Instruct as a GGUF file that llama.cpp's server can load.

    python tiny_model.py smol.gguf

The model is too small for useful work. It checks the protocol, not the answers.
"""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

Tensor = NDArray[np.float32]


def download(name: str) -> bytes:
    return Path(hf_hub_download(MODEL, name)).read_bytes()


def tensors() -> Iterator[tuple[str, Tensor]]:
    """Yield each bfloat16 tensor of the checkpoint as float32, since numpy has no bfloat16."""
    raw = download("model.safetensors")
    (size,) = struct.unpack("<Q", raw[:8])
    index = json.loads(raw[8 : 8 + size])
    index.pop("__metadata__", None)
    for name, entry in index.items():
        start, end = (8 + size + offset for offset in entry["data_offsets"])
        bits = np.frombuffer(raw[start:end], np.uint16).astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(entry["shape"])


def interleave_rotary_halves(weight: Tensor, heads: int) -> Tensor:
    """llama.cpp rotates neighbouring rows, where the checkpoint pairs the two halves of a head."""
    rows, columns = weight.shape
    return weight.reshape(heads, 2, rows // heads // 2, columns).swapaxes(1, 2).reshape(rows, columns)


def add_shape(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    tokenizer = json.loads(download("tokenizer.json"))
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    vocab = sorted(ids, key=ids.__getitem__)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(vocab)
    out.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in vocab])
    out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(json.loads(download("tokenizer_config.json"))["chat_template"])


def add_weights(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in tensors():
        if "q_proj" in name:
            weight = interleave_rotary_halves(weight, config["num_attention_heads"])
        elif "k_proj" in name:
            weight = interleave_rotary_halves(weight, config["num_key_value_heads"])
        target = names.get_name(name, (".weight",))
        if target is None:
            sys.exit(f"llama.cpp has no name for the tensor {name}")
        out.add_tensor(target, weight.astype(np.float16) if weight.ndim == 2 else weight)


def main(path: str) -> None:
    config = json.loads(download("config.json"))
    out = gguf.GGUFWriter(path, "llama")
    add_shape(out, config)
    add_tokenizer(out, config)
    add_weights(out, config)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    main(sys.argv[1])
