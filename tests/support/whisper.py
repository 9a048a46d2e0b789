"""`python -m tests.support.whisper` fetches OpenAI's smallest Whisper, and saves it in faster-whisper's format."""

import json
import shutil
from pathlib import Path

MODEL = Path(__file__).parents[2] / ".ci/tools/whisper-tiny"


def convert():
    """CTranslate2's own converter needs PyTorch, which is gigabytes."""
    import numpy
    from ctranslate2.specs import WhisperSpec
    from huggingface_hub import snapshot_download
    from safetensors.numpy import load_file

    files = ["model.safetensors", "tokenizer.json", "config.json", "generation_config.json"]
    source = Path(snapshot_download("openai/whisper-tiny", allow_patterns=files))
    tokenizer, sizes, generation = (json.loads((source / name).read_bytes()) for name in files[1:])
    weights = {name.removeprefix("model."): array for name, array in load_file(source / files[0]).items()}

    def linear(target, *names):
        target.weight = numpy.concatenate([weights[f"{name}.weight"] for name in names])
        zeros = numpy.zeros(sizes["d_model"], "float32")
        target.bias = numpy.concatenate([weights.get(f"{name}.bias", zeros) for name in names])

    def norm(target, name):
        target.gamma, target.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(target, name, *groups):
        norm(target.layer_norm, f"{name}_layer_norm")
        for projection, group in zip(target.linear, (*groups, ["out"]), strict=True):
            linear(projection, *(f"{name}.{letter}_proj" for letter in group))

    spec = WhisperSpec(*(sizes[f"{h}_{n}"] for h in ("encoder", "decoder") for n in ("layers", "attention_heads")))
    for name, half in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        half.position_encodings.encodings = weights[f"{name}.embed_positions.weight"]
        norm(half.layer_norm, f"{name}.layer_norm")
        for number, layer in enumerate(half.layer):
            prefix = f"{name}.layers.{number}"
            attention(layer.self_attention, f"{prefix}.self_attn", "qkv")
            if name == "decoder":
                attention(layer.attention, f"{prefix}.encoder_attn", "q", "kv")
            norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{prefix}.fc1")
            linear(layer.ffn.linear_1, f"{prefix}.fc2")
    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["decoder.embed_tokens.weight"]

    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    spec.register_vocabulary(sorted(ids, key=ids.get))
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.validate()
    spec.optimize("int8")
    MODEL.mkdir(parents=True, exist_ok=True)
    spec.save(str(MODEL))
    shutil.copyfile(source / "tokenizer.json", MODEL / "tokenizer.json")


if __name__ == "__main__" and not (MODEL / "tokenizer.json").exists():
    convert()
