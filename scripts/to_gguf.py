"""Convert a dense Granite 4 checkpoint to an 8-bit GGUF file, without PyTorch: to_gguf.py FOLDER OUTPUT."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import safetensors

QUANTISATION = gguf.GGMLQuantizationType.Q8_0


def write_architecture(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def write_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    spelling = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    kinds = {}
    for token in tokenizer["added_tokens"]:
        spelling[token["id"]] = token["content"]
        kinds[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    numbers = range(len(spelling))
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list([spelling[number] for number in numbers])
    writer.add_token_types([kinds.get(number, gguf.TokenType.NORMAL) for number in numbers])
    writer.add_token_merges([" ".join(pair) if isinstance(pair, list) else pair for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((folder / "chat_template.jinja").read_text(encoding="utf-8"))


def widen(tensor: dict) -> np.ndarray:
    """A bfloat16 is the upper half of a float32."""
    halves = np.frombuffer(tensor["data"], dtype=np.uint16)
    return np.left_shift(halves, 16, dtype=np.uint32).view(np.float32).reshape(tensor["shape"])


def interleave(weights: np.ndarray, heads: int) -> np.ndarray:
    """llama.cpp rotates neighbouring rows of a head; the checkpoint pairs its first half with its second."""
    rows = np.arange(len(weights)).reshape(heads, 2, -1)
    return weights[rows.transpose(0, 2, 1).ravel()]


def llama_tensors(folder: Path, config: dict) -> Iterator[tuple[str, np.ndarray]]:
    """The checkpoint's weights, named and laid out as in a Llama model."""
    tensors = dict(safetensors.deserialize((folder / "model.safetensors").read_bytes()))
    for name in sorted(tensors):
        weights = widen(tensors.pop(name))
        layer, _, part = name.partition("shared_mlp.")
        if part == "input_linear.weight":
            gate, up = np.split(weights, 2)
            yield f"{layer}mlp.gate_proj.weight", gate
            yield f"{layer}mlp.up_proj.weight", up
        elif part == "output_linear.weight":
            yield f"{layer}mlp.down_proj.weight", weights
        elif name.endswith("q_proj.weight"):
            yield name, interleave(weights, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            yield name, interleave(weights, config["num_key_value_heads"])
        else:
            yield name, weights


def convert(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "granite")
    write_architecture(writer, config)
    write_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in llama_tensors(folder, config):
        target = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 1:
            writer.add_tensor(target, weights)
        else:
            writer.add_tensor(target, gguf.quantize(weights, QUANTISATION), raw_dtype=QUANTISATION)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
