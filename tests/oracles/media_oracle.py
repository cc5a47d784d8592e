"""Records tests/fixtures/media from Pillow, libsndfile and transformers' processors, or checks Weft's exported ones.

python tests/oracles/media_oracle.py tokenizer files prompts sizes
WEFT_KEEP_EXPORTS=DIR build/bin/media_test && python tests/oracles/media_oracle.py exports DIR
"""

import json
import math
import random
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

Fields = dict[str, Any]

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/media"
FILES = FIXTURES / "files"

SPECIAL = """<pad> <bos> <eos>
<start_of_turn> <end_of_turn> <start_of_image> <image_soft_token> <end_of_image>
<|turn> <turn|> <|image> <|image|> <image|> <|video|> <|audio> <|audio|> <audio|>
<|header_start|> <|header_end|> <|eot|> <|image_start|> <|patch|> <|image_end|>
<|tile_x_separator|> <|tile_y_separator|>
<|im_start|> <|im_end|> <|vision_start|> <|image_pad|> <|video_pad|> <|vision_end|>
<|audio_start|> <|audio_pad|> <|audio_end|>"""

QWEN: Fields = {"use_mrope": True, "image_min_pixels": 64, "image_max_pixels": 256}
QWEN_VIDEO: Fields = {"video_min_pixels": 128, "video_max_pixels": 700, "video_fps": 3}
OMNI: Fields = {"use_audio": True, "num_mel_bins_for_audio": 8, "n_window_infer_for_audio": 200}
OMNI_VIDEO: Fields = {"video_min_pixels": 32, "video_max_pixels": 100, "video_fps": 3, "position_id_per_seconds": 13}

# Weft's keys for each small model, besides patch_size_for_vit=2.
MODELS: dict[str, Fields] = {
    "gemma3": {"image_size_for_vit": 12, "conv_stride_for_vit": 2, "vision_output_length": 4},
    "gemma4": {"vision_output_length": 140, "pooling_kernel_size_for_vit": 2, "video_max_frames": 3},
    "llama4": {"tile_size_for_vit": 8, "image_max_tiles": 6},
    "qwen3_vl": QWEN | QWEN_VIDEO,
    "qwen3_5": QWEN | QWEN_VIDEO | {"temporal_patch_size_for_vit": 3, "video_max_frames": 4},
    "qwen3_omni": QWEN | OMNI | OMNI_VIDEO,
}

IMAGE, VIDEO = "<|vision_start|><|image_pad|><|vision_end|>", "<|vision_start|><|video_pad|><|vision_end|>"
AUDIO = "<|audio_start|><|audio_pad|><|audio_end|>"

# By name: the model, more keys, the text, and its files in the text's order.
PROMPTS: dict[str, tuple[str, Fields, str, list[str]]] = {
    "gemma3": ("gemma3", {}, "a\n<start_of_image>b<start_of_image>", ["rgb.png", "turned6.jpg"]),
    "gemma3_overlap": ("gemma3", {"image_size_for_vit": 7, "conv_stride_for_vit": 1}, "<start_of_image>", ["rgb.png"]),
    "gemma3_grey": ("gemma3", {"num_channels_for_vit": 1}, "<start_of_image>", ["rgb.png"]),
    "gemma4": ("gemma4", {"patch_size_for_vit": 1}, "a<|video|>b<|image|>c", ["film.gif", "rgb.png"]),
    "llama4": ("llama4", {}, "a<|image|>b<|image|><|image|>", ["rgb.png", "tiny.png", "turned6.jpg"]),
    "qwen3_vl": ("qwen3_vl", {}, f"a{VIDEO}b{IMAGE}{IMAGE}c", ["film.gif", "rgb.png", "tiny.png"]),
    "qwen3_vl_frames": ("qwen3_vl", {}, f"{VIDEO}?", ["frames"]),
    "qwen3_5": ("qwen3_5", {}, f"{IMAGE}a{VIDEO}", ["turned6.jpg", "film.gif"]),
    "qwen3_omni": (
        "qwen3_omni",
        {},
        f"a{AUDIO}{VIDEO}b{IMAGE}{AUDIO}c",
        ["long.flac", "film.gif", "rgb.png", "long.flac"],
    ),
    "qwen3_omni_short": ("qwen3_omni", {"num_mel_bins_for_audio": 128}, f"{AUDIO}a", ["stereo.wav"]),
    "qwen3_omni_heard": ("qwen3_omni", {"use_audio_in_video": True}, f"a{VIDEO}b", ["film.gif"]),
    "qwen3_omni_heard_briefly": (
        "qwen3_omni",
        {"use_audio_in_video": True, "position_id_per_seconds": 25},
        f"a{VIDEO}b",
        ["film.gif"],
    ),
}
FILM_RATE = 5  # Of film.gif, which is heard with long.flac.


def write_json(path: Path, records: list[Fields]) -> None:
    path.write_text("[\n" + ",\n".join(json.dumps(record, separators=(",", ":")) for record in records) + "\n]\n")


def record_tokenizer() -> None:
    """Bytes, one merge for the blank line around Gemma 3's images, and every family's tokens."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    letters = [chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in range(256)]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    special = SPECIAL.split()
    vocabulary = {token: i for i, token in enumerate([*special, *letters, letters[10] * 2])}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": i, "content": token, **flags} for i, token in enumerate(special)],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [[letters[10], letters[10]]]},
    }
    names = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>"}
    (FIXTURES / "tokenizer").mkdir(exist_ok=True)
    (FIXTURES / "tokenizer/tokenizer.json").write_text(json.dumps(tokenizer, ensure_ascii=False) + "\n")
    (FIXTURES / "tokenizer/tokenizer_config.json").write_text(json.dumps(names) + "\n")


def pattern(height: int, width: int, time: int = 0) -> Any:
    """As in tests/media/support.h."""
    import numpy as np

    row, column, channel = np.ogrid[:height, :width, :3]
    return ((row * row * 3 + column * (7 + 4 * channel) + row * column + 90 * channel + 31 * time) % 256).astype(
        "uint8"
    )


def write_png(path: Path, samples: Any, colour_type: int, interlaced: bool = False) -> None:
    """For what Pillow reads and does not write."""
    import struct
    import zlib

    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    passes = [samples[y::down, x::across] for y, x, down, across in (adam7 if interlaced else [(0, 0, 1, 1)])]
    rows = b"".join(b"\0" + row.tobytes() for part in passes for row in part)
    height, width = samples.shape[:2]
    header = struct.pack(">IIBBBBB", width, height, 8 * samples.itemsize, colour_type, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))


def write_images() -> None:
    import numpy as np
    from PIL import Image

    def turned(orientation: int) -> Any:
        exif = Image.Exif()
        exif[0x112] = orientation
        return exif

    pixels = pattern(17, 22)
    image = Image.fromarray(pixels)
    clear = image.convert("RGBA")
    clear.putalpha(Image.fromarray(pattern(17, 22, 3)[..., 0]))
    image.save(FILES / "rgb.png")
    Image.fromarray(pattern(3, 5)).save(FILES / "tiny.png")
    clear.save(FILES / "alpha.png")
    clear.convert("LA").save(FILES / "grey_alpha.png")
    image.convert("1").save(FILES / "bits.png")
    image.quantize(13).save(FILES / "palette.png", transparency=2)
    write_png(FILES / "deep.png", (pixels.astype("uint16") * 256 + 200).astype(">u2"), 2)
    write_png(FILES / "deep_grey.png", (pixels[..., 0].astype("uint16") * 256 + 200).astype(">u2"), 0)
    write_png(FILES / "interlaced.png", pixels, 2, interlaced=True)
    for orientation in range(1, 9):
        Image.fromarray(pattern(3, 5)).save(FILES / f"turned{orientation}.png", exif=turned(orientation))
    image.save(FILES / "turned6.jpg", exif=turned(6), optimize=True)
    image.save(FILES / "progressive.jpg", progressive=True)
    image.convert("L").save(FILES / "grey.jpg", optimize=True)
    inks = np.dstack([pixels, pattern(17, 22, 2)[..., 1] // 2])
    Image.frombytes("CMYK", image.size, inks.tobytes()).save(FILES / "cmyk.jpg", optimize=True)
    image.save(FILES / "turned8.webp", exif=turned(8))
    clear.save(FILES / "alpha.webp", lossless=True)
    image.quantize(16).save(FILES / "interlaced.gif", interlace=True, transparency=3)


def write_videos() -> None:
    from PIL import Image

    frames = [Image.fromarray(pattern(10, 15, time)).quantize(8) for time in range(11)]
    frames[0].save(FILES / "film.gif", save_all=True, append_images=frames[1:], duration=1000 // FILM_RATE)
    (FILES / "frames").mkdir(exist_ok=True)
    for time in (8, 9, 10):
        frames[time].save(FILES / f"frames/{time}.png")

    # A square that moves, so that later frames are stored in part.
    moving = [Image.new("RGB", (12, 9), "navy") for _ in range(5)]
    for time, frame in enumerate(moving):
        frame.paste((250, 50 * time, 0), (2 * time, time, 2 * time + 3, time + 3))
    options = {"save_all": True, "append_images": moving[1:]}
    moving[0].save(FILES / "uneven.gif", duration=[100, 300, 100, 200, 100], **options)
    moving[0].save(FILES / "disposed.gif", duration=100, disposal=[1, 3, 1, 2, 1], **options)


def write_sounds() -> None:
    import numpy as np
    import soundfile

    def sweep(seconds: float, rate: int, pitch: int) -> Any:
        time = np.arange(int(seconds * rate)) / rate
        return 0.4 * np.sin(2 * np.pi * pitch * time * (1 + time)) * np.cos(5 * time)

    coarse = np.round(sweep(2.337, 16000, 150) * 6) / 128  # So that it is small, and has every frequency.
    coarse[9000:14000] = 0
    soundfile.write(FILES / "long.flac", coarse, 16000, "PCM_S8")
    soundfile.write(FILES / "stereo.wav", np.stack([sweep(0.1, 22050, 900), sweep(0.1, 22050, 5000)], 1), 22050)
    soundfile.write(FILES / "phone.wav", sweep(0.1, 8000, 500), 8000, "ULAW")
    soundfile.write(FILES / "vorbis.ogg", sweep(0.1, 44100, 500), 44100)
    soundfile.write(FILES / "layer3.mp3", sweep(0.1, 48000, 500), 48000)


def load_image(path: Path) -> Any:
    import numpy as np
    from PIL import Image
    from transformers.image_utils import load_image

    image = Image.open(path)
    if image.mode == "I;16":  # Pillow would clip it to white.
        image = Image.fromarray((np.array(image) >> 8).astype("uint8"))
    return load_image(image)


def load_frames(path: Path) -> Any:
    """Of a GIF, what it shows at each tick."""
    import numpy as np
    from PIL import Image, ImageSequence

    if path.is_dir():
        return np.stack([load_image(file) for file in sorted(path.iterdir(), key=lambda file: int(file.stem))])
    shown = [(frame.convert("RGB"), frame.info["duration"]) for frame in ImageSequence.Iterator(Image.open(path))]
    tick = math.gcd(*(duration for _, duration in shown))
    return np.stack([frame for frame, duration in shown for _ in range(duration // tick)])


def load_sound(path: Path) -> Any:
    """As librosa.load does it."""
    import numpy as np
    import soundfile
    import soxr

    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    mono = samples.mean(1)
    length = math.ceil(len(mono) * 16000 / rate)
    return mono if rate == 16000 else np.pad(soxr.resample(mono, rate, 16000, "HQ"), (0, 1))[:length]


def digest(values: Any) -> float:
    """A sum that depends on the order."""
    import numpy as np

    flat = np.asarray(values, dtype="float64").ravel()
    return float(flat @ (1 + np.arange(len(flat)) % 251))


def record_files() -> None:
    FILES.mkdir(exist_ok=True)
    write_images()
    write_videos()
    write_sounds()
    records = []
    for path in sorted(FILES.iterdir()):
        if path.suffix in (".wav", ".flac", ".ogg", ".mp3"):
            samples = load_sound(path)
            records.append({"file": path.name, "samples": len(samples), "some": samples[::97][:40].round(5).tolist()})
        elif path.is_dir() or path.stem in ("film", "uneven", "disposed"):
            records.append({"file": path.name, "frames": [digest(frame) for frame in load_frames(path)]})
        else:
            image = load_image(path)
            records.append({"file": path.name, "size": [image.height, image.width], "digest": digest(image)})
    write_json(FIXTURES / "files.json", records)


def keys_of(family: str, more: Fields) -> Fields:
    return {"use_multimodal": True, "vision_encoder_block": family, "patch_size_for_vit": 2} | MODELS[family] | more


def make_processor(keys: Fields) -> Any:
    import transformers as t

    def tokenizer(**names: str) -> Any:
        return t.PreTrainedTokenizerFast.from_pretrained(FIXTURES / "tokenizer", extra_special_tokens=names)

    def square(key: str) -> Fields:
        return {"height": keys[key], "width": keys[key]}

    def qwen(kind: str) -> Fields:
        size = {"shortest_edge": keys[f"{kind}_min_pixels"], "longest_edge": keys[f"{kind}_max_pixels"]}
        span = keys.get("temporal_patch_size_for_vit", 2)
        return {"size": size, "patch_size": patch, "temporal_patch_size": span, **levels}

    family, patch = keys["vision_encoder_block"], keys["patch_size_for_vit"]
    channels = keys.get("num_channels_for_vit", 3)
    levels = {"image_mean": [0.5] * channels, "image_std": [0.5] * channels, "do_convert_rgb": channels == 3}
    if family == "gemma3":
        names = {"boi_token": "<start_of_image>", "image_token": "<image_soft_token>", "eoi_token": "<end_of_image>"}
        images = t.Gemma3ImageProcessor(size=square("image_size_for_vit"), **levels)
        return t.Gemma3Processor(images, tokenizer(**names), image_seq_length=keys["vision_output_length"])
    if family == "llama4":
        images = t.Llama4ImageProcessor(size=square("tile_size_for_vit"), max_patches=keys["image_max_tiles"])
        return t.Llama4Processor(images, tokenizer(), patch_size=patch)
    if family == "gemma4":
        sizes = {"patch_size": patch, "pooling_kernel_size": keys["pooling_kernel_size_for_vit"]}
        names = {"boi_token": "<|image>", "image_token": "<|image|>", "eoi_token": "<image|>"}
        return t.Gemma4Processor(
            t.Gemma4AudioFeatureExtractor(),
            t.Gemma4ImageProcessor(max_soft_tokens=keys["vision_output_length"], **sizes),
            tokenizer(boa_token="<|audio>", audio_token="<|audio|>", eoa_token="<audio|>", **names),
            t.Gemma4VideoProcessor(num_frames=keys["video_max_frames"], **sizes),
        )
    images = t.Qwen2VLImageProcessor(**qwen("image"))
    video = qwen("video") | {"fps": keys["video_fps"], "max_frames": keys.get("video_max_frames", 768)}
    if family != "qwen3_omni":
        return t.Qwen3VLProcessor(images, tokenizer(), t.Qwen3VLVideoProcessor(**video))
    names = {f"{kind}_token": f"<|{kind}_pad|>" for kind in ("image", "video", "audio")}
    for kind in ("vision", "audio"):
        names |= {f"{kind}_bos_token": f"<|{kind}_start|>", f"{kind}_eos_token": f"<|{kind}_end|>"}
    sounds = t.WhisperFeatureExtractor(feature_size=keys["num_mel_bins_for_audio"])
    return t.Qwen3OmniMoeProcessor(images, t.Qwen2VLVideoProcessor(**video), sounds, tokenizer(**names))


def kind_of(file: str) -> str:
    return {".png": "image", ".jpg": "image", ".flac": "audio", ".wav": "audio"}.get(Path(file).suffix, "video")


def process(processor: Any, keys: Fields, text: str, files: list[str]) -> Any:
    images = [load_image(FILES / file) for file in files if kind_of(file) == "image"]
    sounds = [load_sound(FILES / file) for file in files if kind_of(file) == "audio"]
    arguments: Fields = {"add_special_tokens": False, "return_tensors": "pt"}
    if keys.get("num_channels_for_vit") == 1:
        images = [image.convert("L") for image in images]
        arguments["do_convert_rgb"] = False
    for file in (file for file in files if kind_of(file) == "video"):
        frames, timed = load_frames(FILES / file), file.endswith(".gif")
        about = {"total_num_frames": len(frames), "fps": FILM_RATE if timed else keys["video_fps"]}
        about["frames_indices"] = list(range(len(frames)))
        video = {"video_metadata": [about], "do_sample_frames": timed}
        if keys["vision_encoder_block"] == "qwen3_omni":
            heard = keys.get("use_audio_in_video", False)
            sounds += [load_sound(FILES / "long.flac")] * heard
            video |= {
                "fps": keys["video_fps"],
                "size": dict(processor.video_processor.size),
                "position_id_per_seconds": keys["position_id_per_seconds"],
                "use_audio_in_video": heard,
            }
        arguments |= {"videos": [frames], "videos_kwargs": video}
    if sounds:
        arguments["audio"] = sounds
    return processor(text=[text], images=[images] if images else None, **arguments)


def patch_grids(keys: Fields, out: Any, kind: str) -> list[list[Any]]:
    """For each medium of the kind, its groups as [rows, columns, features]."""
    import torch

    family, patch = keys["vision_encoder_block"], keys["patch_size_for_vit"]
    values = out.get("pixel_values" if kind == "image" else "pixel_values_videos")
    if values is None:
        return []
    if family in ("gemma3", "llama4"):
        stride = keys.get("conv_stride_for_vit", patch)
        tiles = values.float().unfold(2, patch, stride).unfold(3, patch, stride).permute(0, 2, 3, 1, 4, 5)
        return [list(tiles.flatten(3))]
    if family == "gemma4":

        def grid(patches: Any, places: Any) -> Any:
            return patches[places[:, 0] >= 0].unflatten(0, (-1, int(places[:, 0].max()) + 1))

        places = out[f"{kind}_position_ids"]
        if kind == "image":
            values, places = values[:, None], places[:, None]
        return [list(map(grid, *medium)) for medium in zip(values, places, strict=True)]
    shapes = out[f"{kind}_grid_thw"].tolist()
    parts = torch.split(values, [math.prod(shape) for shape in shapes])
    return [
        list(part.view(t, h // 2, w // 2, 2, 2, -1).transpose(2, 3).reshape(t, h, w, -1))
        for part, (t, h, w) in zip(parts, shapes, strict=True)
    ]


def vision_pieces(keys: Fields, out: Any, files: list[str]) -> tuple[Any, Any]:
    """The values and places, in the text's order and by tokens."""
    import torch

    media = {kind: patch_grids(keys, out, kind) for kind in ("image", "video")}
    grids = [grid for kind in map(kind_of, files) if media.get(kind) for grid in media[kind].pop(0)]
    values, places = [torch.zeros(0)], [torch.zeros(0)]
    for group, grid in enumerate(grids, 1):
        rows, columns = grid.shape[:2]
        merge = rows // math.isqrt(keys["vision_output_length"]) if keys["vision_encoder_block"] == "gemma3" else 2
        where = torch.tensor([[[group, y, x, rows, columns] for x in range(columns)] for y in range(rows)])
        for into, each in ((values, grid), (places, where)):
            into.append(each.unflatten(1, (-1, merge)).unflatten(0, (-1, merge)).transpose(1, 2).flatten().float())
    return torch.cat(values), torch.cat(places)


def audio_pieces(keys: Fields, out: Any) -> tuple[Any, Any, Any]:
    """The values and places, and the slots that hold sound."""
    import torch
    from transformers.models.qwen3_omni_moe import modeling_qwen3_omni_moe as omni

    lengths = out["feature_attention_mask"].sum(-1)
    frames = out["input_features"].permute(0, 2, 1)[out["feature_attention_mask"].bool()].T
    chunks, sizes = omni.chunk_and_pad_features(frames, lengths, 50)
    slots = omni._get_feat_extract_output_lengths(sizes)
    ends = omni.get_audio_cu_seqlens(sizes, lengths, keys["n_window_infer_for_audio"], 50)
    groups = torch.searchsorted(ends, slots.cumsum(0))
    places = [[int(group), 0, 0, int(count), chunks.shape[2]] for group, count in zip(groups, slots, strict=True)]
    values = torch.nn.functional.pad(chunks, (0, 100 - chunks.shape[2])).transpose(1, 2)
    return values.flatten(), torch.tensor(places).flatten().float(), omni.get_valid_indices(sizes, 50)


def rope_positions(keys: Fields, out: Any) -> tuple[Any, Any]:
    import transformers as t
    from transformers.models.qwen3_omni_moe import modeling_qwen3_omni_moe as omni

    grids = {name: out.get(name) for name in ("image_grid_thw", "video_grid_thw")}
    family = keys["vision_encoder_block"]
    if family != "qwen3_omni":
        model = t.Qwen3VLModel if family == "qwen3_vl" else t.Qwen3_5Model
        this = SimpleNamespace(config=SimpleNamespace(vision_config=SimpleNamespace(spatial_merge_size=2)))
        this.get_vision_position_ids = model.get_vision_position_ids.__get__(this)
        return model.get_rope_index(this, out["input_ids"], out["mm_token_type_ids"], **grids)  # type: ignore[no-any-return]
    model = omni.Qwen3OmniMoePreTrainedModelForConditionalGeneration
    ids = {f"{kind}_token_id": SPECIAL.split().index(f"<|{kind}_pad|>") for kind in ("image", "video", "audio")}
    ids |= {f"{kind}_start_token_id": SPECIAL.split().index(f"<|{kind}_start|>") for kind in ("vision", "audio")}
    config = SimpleNamespace(
        position_id_per_seconds=keys["position_id_per_seconds"], audio_config=SimpleNamespace(n_window=50), **ids
    )
    this = SimpleNamespace(config=config, spatial_merge_size=2)
    this.get_llm_pos_ids_for_vision = model.get_llm_pos_ids_for_vision.__get__(this)
    return model.get_rope_index(  # type: ignore[no-any-return]
        this,
        out["input_ids"],
        attention_mask=out["attention_mask"],
        use_audio_in_video=keys.get("use_audio_in_video", False),
        audio_seqlens=out["feature_attention_mask"].sum(-1),
        second_per_grids=out.get("video_second_per_grid"),
        **grids,
    )


def marks_of(keys: Fields, out: Any, heard_slots: Any) -> tuple[Any, float]:
    import torch
    from transformers.models.gemma4.modeling_gemma4 import get_block_sequence_ids_for_mask

    ids = out["input_ids"][0]
    family = keys["vision_encoder_block"]
    slots = {"gemma3": "<image_soft_token>", "gemma4": "<|image|> <|video|>", "llama4": "<|patch|>"}
    tokens = slots.get(family, "<|image_pad|> <|video_pad|>").split()
    seen = torch.isin(ids, torch.tensor([SPECIAL.split().index(token) for token in tokens]))
    heard = ids == SPECIAL.split().index("<|audio_pad|>")
    marks = torch.zeros(len(ids), 6)
    marks[:, 0] = seen + 2 * heard
    marks[seen, 1] = torch.arange(int(seen.sum())).float()
    marks[heard, 1] = heard_slots.float()
    if family.startswith("gemma"):
        blocks = get_block_sequence_ids_for_mask(out.get("mm_token_type_ids", out.get("token_type_ids")), ids.device)[0]
        marks[:, 2] = ((blocks[:, None] == blocks).triu(1) & (blocks >= 0)).sum(1)
    if not keys.get("use_mrope"):
        return marks, 0
    positions, shift = rope_positions(keys, out)
    marks[:, 3:] = positions[:, 0].T - torch.arange(len(ids))[:, None]
    return marks, float(shift)


def record_prompts() -> None:
    import torch
    from safetensors.torch import save_file

    records, tensors = [], {}
    for name, (family, more, text, files) in PROMPTS.items():
        keys = keys_of(family, more)
        processor = make_processor(keys)
        if name == family:
            (FIXTURES / "processors" / name).mkdir(parents=True, exist_ok=True)
            processor.to_json_file(FIXTURES / "processors" / name / "processor_config.json")
        out = process(processor, keys, text, files)
        arrays = dict(zip(("vision_values", "vision_places"), vision_pieces(keys, out, files), strict=True))
        heard_slots = torch.zeros(0)
        if "input_features" in out:
            arrays["audio_values"], arrays["audio_places"], heard_slots = audio_pieces(keys, out)
        arrays["marks"], shift = marks_of(keys, out, heard_slots)
        arrays["ids"] = out["input_ids"].float()
        for field, array in arrays.items():  # In half the bytes, where that loses nothing.
            exact = torch.equal(array.half().float(), array)
            if array.numel():
                tensors[f"{name}/{field}"] = (array.half() if exact else array).flatten().contiguous()
        media = [[kind_of(file), file] for file in files]
        records.append({"name": name, "keys": keys, "text": text, "media": media, "shift": shift})
    write_json(FIXTURES / "prompts.json", records)
    save_file(tensors, FIXTURES / "prompts.safetensors")


def record_sizes() -> None:
    """Many sizes of image and lengths of video, each as the shape and the digest of its pieces."""
    import numpy as np

    draw = random.Random(0)
    models: list[tuple[str, Fields]] = [
        ("gemma3", {}),
        ("gemma4", {"vision_output_length": 70, "video_max_frames": 5}),
        ("llama4", {"tile_size_for_vit": 28, "image_max_tiles": 16}),
        ("qwen3_vl", {"image_max_pixels": 2000, "video_max_pixels": 6000, "video_max_frames": 12}),
        ("qwen3_omni", {"video_max_frames": 12}),
    ]
    records = []
    for family, more in models:
        keys = keys_of(family, more)
        processor = make_processor(keys)
        cases = []
        for i in range(60 if family == "llama4" else 30):
            height, width = (1, 190) if i == 0 else (round(2 ** draw.uniform(1, 8)) for _ in range(2))
            frames, rate = 0, 0.0
            if i % 2 and hasattr(processor, "video_processor"):
                frames, rate = draw.randint(5, 90), draw.choice([1, 7.5, 24, 29.97])
                video = np.stack([pattern(height, width, time) for time in range(frames)])
                about = [{"total_num_frames": frames, "fps": rate}]
                out = processor.video_processor(
                    video,
                    video_metadata=about,
                    do_sample_frames=True,
                    return_tensors="pt",
                    input_data_format="channels_last",
                )
            else:
                out = processor.image_processor(
                    pattern(height, width), return_tensors="pt", input_data_format="channels_last"
                )
            values, places = vision_pieces(keys, out, ["a.gif" if frames else "a.png"])
            groups, _, _, rows, columns = map(int, places[-5:])
            cases.append([height, width, frames, rate, groups, rows, columns, round(digest(values), 3)])
        records.append({"keys": keys, "cases": cases})
    write_json(FIXTURES / "sizes.json", records)


def check_exports(folder: Path) -> None:
    import torch
    from transformers import AutoProcessor

    for name in MODELS:
        family, more, text, files = PROMPTS[name]
        keys = keys_of(family, more)
        exported = AutoProcessor.from_pretrained(folder / name)
        ours, theirs = (process(each, keys, text, files) for each in (exported, make_processor(keys)))
        torch.testing.assert_close(dict(ours), dict(theirs), atol=1e-6, rtol=0)
        parts = [{"type": "image"}, {"type": "text", "text": "What is it?"}]
        print(name, type(exported).__name__, repr(exported.apply_chat_template([{"role": "user", "content": parts}])))


def main() -> None:
    if sys.argv[1] == "exports":
        check_exports(Path(sys.argv[2]))
        return
    steps = {"tokenizer": record_tokenizer, "files": record_files, "prompts": record_prompts, "sizes": record_sizes}
    for name in sys.argv[1:]:
        steps[name]()


if __name__ == "__main__":
    main()
